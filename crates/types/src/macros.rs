//! Declarations that keep serialized types growable without a hand-written builder for each.

/// Declares `#[non_exhaustive]` structs with public fields and a camelCase JSON form.
///
/// Fields of the first block are required, and are the arguments of `new`. Fields of the
/// `optional` block start at their default, get a setter, and are left out of the JSON while they
/// hold it, so adding one changes neither callers nor stored values.
#[macro_export]
macro_rules! record {
    ($(
        $(#[$meta:meta])*
        pub struct $name:ident {
            $($(#[$field_meta:meta])* $field:ident: $ty:ty,)*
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
            /// Takes the required fields, in their order. The others start at their defaults.
            pub fn new($($field: impl Into<$ty>),*) -> Self {
                Self { $($field: $field.into(),)* $($($option: Default::default(),)*)? }
            }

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

/// Whether `value` is its type's default. It must be in scope wherever [`record!`] declares optional
/// fields.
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
