//! Declarations that keep serialized types growable without a hand-written builder for each.

/// Declares `#[non_exhaustive]` structs with public fields and a camelCase JSON form.
///
/// Fields of the first block are required, and are the arguments of `new`. Fields of the
/// `optional` block start at their default, get a setter, and are left out of the JSON while they
/// hold it, so adding one changes neither callers nor stored values.
///
/// A field of the first block may state a starting value, as in `ok: bool = true`. Such a field is
/// always in the JSON, in its place, but gets a setter and is no argument of `new`. A derived
/// `Default` does not know the starting value.
///
/// ```
/// cheliped_types::record! {
///     /// The result of a deletion.
///     pub struct Deletion {
///         /// Always true.
///         ok: bool = true,
///         /// The key that was asked for.
///         key: String,
///         /// Whether the key existed.
///         deleted: bool = false,
///     }
/// }
///
/// let json = serde_json::to_string(&Deletion::new("main").deleted(true))?;
/// assert_eq!(json, r#"{"ok":true,"key":"main","deleted":true}"#);
/// # Ok::<(), serde_json::Error>(())
/// ```
#[macro_export]
macro_rules! record {
    // The `@new` rules sort the first block into arguments and fields with a starting value.
    (@new [$($argument:ident: $ty:ty,)*] [$($field:ident: $start:expr,)*]) => {
        /// Takes the required fields, in their order. The others start at their defaults.
        pub fn new($($argument: impl Into<$ty>),*) -> Self {
            Self { $($argument: $argument.into(),)* $($field: $start,)* }
        }
    };
    (@new [$($arguments:tt)*] $starts:tt $field:ident: $ty:ty, $($rest:tt)*) => {
        $crate::record!(@new [$($arguments)* $field: $ty,] $starts $($rest)*);
    };
    (@new $arguments:tt [$($starts:tt)*] $field:ident: $ty:ty = $start:expr, $($rest:tt)*) => {
        $crate::record!(@new $arguments [$($starts)* $field: $start,] $($rest)*);

        #[doc = concat!("Sets `", stringify!($field), "`, which starts as `", stringify!($start), "`.")]
        #[must_use]
        pub fn $field(mut self, value: $ty) -> Self {
            self.$field = value;
            self
        }
    };
    ($(
        $(#[$meta:meta])*
        pub struct $name:ident {
            $($(#[$field_meta:meta])* $field:ident: $ty:ty $(= $start:expr)?,)*
        } $(optional {
            $($(#[doc = $doc:literal])* $(#[serde $serde:tt])* $option:ident: $option_ty:ty,)*
        })?
    )*) => {$(
        #[derive(Debug, Clone, PartialEq, serde::Serialize, serde::Deserialize)]
        $(#[$meta])*
        #[serde(rename_all = "camelCase")]
        #[non_exhaustive]
        pub struct $name {
            $($(#[$field_meta])* pub $field: $ty,)*
            $($(
                $(#[doc = $doc])*
                $(#[serde $serde])*
                #[serde(default, skip_serializing_if = "is_default")]
                pub $option: $option_ty,
            )*)?
        }

        #[allow(clippy::new_without_default, clippy::too_many_arguments)]
        impl $name {
            $crate::record!(
                @new [] [$($($option: Default::default(),)*)?] $($field: $ty $(= $start)?,)*
            );

            $($(
                $(#[doc = $doc])*
                #[must_use]
                pub fn $option<Via>(mut self, value: impl $crate::IntoField<$option_ty, Via>) -> Self {
                    self.$option = value.into_field();
                    self
                }
            )*)?
        }
    )*};
}

/// [`record!`] for structs that also have a JSON Schema. The calling crate needs `schemars`.
#[macro_export]
macro_rules! schema_record {
    ($($(#[$meta:meta])* pub struct $name:ident $required:tt $(optional $optional:tt)?)*) => {
        $crate::record! {$(
            #[derive(schemars::JsonSchema)]
            $(#[$meta])*
            pub struct $name $required $(optional $optional)?
        )*}
    };
}

/// [`schema_record!`] for the parameters of a request, where an unknown field is an error.
#[macro_export]
macro_rules! params_record {
    ($($(#[$meta:meta])* pub struct $name:ident $required:tt $(optional $optional:tt)?)*) => {
        $crate::schema_record! {$(
            $(#[$meta])*
            #[serde(deny_unknown_fields)]
            pub struct $name $required $(optional $optional)?
        )*}
    };
}

/// Declares `#[non_exhaustive]` enums of fixed words, with `as_str`, `Display` and `FromStr`.
///
/// `FromStr` is for what people type: it ignores case and takes the synonyms after `|`.
#[macro_export]
macro_rules! words {
    ($(
        $(#[$meta:meta])*
        pub enum $name:ident {
            $($(#[$variant_meta:meta])* $variant:ident = $word:literal $(| $synonym:literal)*,)*
        }
    )*) => {$(
        #[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
        $(#[$meta])*
        #[non_exhaustive]
        pub enum $name {
            $($(#[$variant_meta])* #[serde(rename = $word $(, alias = $synonym)*)] $variant,)*
        }

        impl $name {
            /// Every value, in the order of declaration.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// The word that stands for this value in JSON.
            pub fn as_str(self) -> &'static str {
                match self {
                    $(Self::$variant => $word,)*
                }
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str(self.as_str())
            }
        }

        impl std::str::FromStr for $name {
            type Err = $crate::ParseError;

            fn from_str(text: &str) -> Result<Self, Self::Err> {
                $(if [$word $(, $synonym)*].iter().any(|word| word.eq_ignore_ascii_case(text.trim())) {
                    return Ok(Self::$variant);
                })*
                Err($crate::ParseError::new(text, format!("one of {}", [$($word),*].join(", "))))
            }
        }
    )*};
}

/// Whether `value` is its type's default. It must be in scope wherever [`record!`] declares
/// optional fields.
pub fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// What the setter of a field of type `T` takes: anything that converts into `T`, and for an
/// `Option<String>` also a `&str` or a `&String`.
///
/// The compiler infers `Via`, which only keeps those two cases from overlapping.
pub trait IntoField<T, Via> {
    /// Converts the value.
    fn into_field(self) -> T;
}

impl<T, V: Into<T>> IntoField<T, ()> for V {
    fn into_field(self) -> T {
        self.into()
    }
}

impl IntoField<Option<String>, String> for &str {
    fn into_field(self) -> Option<String> {
        Some(self.to_owned())
    }
}

impl IntoField<Option<String>, String> for &String {
    fn into_field(self) -> Option<String> {
        Some(self.clone())
    }
}
