//! Declarations that keep serialized types growable without a hand-written builder for each.

/// Declares `#[non_exhaustive]` structs with public fields and a camelCase JSON form.
///
/// Fields of the first block are required, and are the arguments of `new`. Fields of the
/// `optional` block start at their default, get a setter, and are left out of the JSON while they
/// hold it, so adding one changes neither callers nor stored values.
#[doc(hidden)]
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
                pub fn $option(mut self, value: impl Into<$option_ty>) -> Self {
                    self.$option = value.into();
                    self
                }
            )*)?
        }
    )*};
}

/// Declares `#[non_exhaustive]` enums of fixed words, with `as_str`, `Display` and `FromStr`.
///
/// `FromStr` is for what people type: it ignores case and takes the synonyms after `|`.
#[doc(hidden)]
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

/// [`record!`] for types that appear in the protocol's JSON Schema.
macro_rules! wire {
    ($($(#[$meta:meta])* pub struct $name:ident $required:tt $(optional $optional:tt)?)*) => {
        record! {$(
            #[derive(schemars::JsonSchema)]
            $(#[$meta])*
            pub struct $name $required $(optional $optional)?
        )*}
    };
}

/// [`wire!`] for a method's parameters, where an unknown field is an error.
macro_rules! params {
    ($($(#[$meta:meta])* pub struct $name:ident $required:tt $(optional $optional:tt)?)*) => {
        wire! {$(
            $(#[$meta])*
            #[serde(deny_unknown_fields)]
            pub struct $name $required $(optional $optional)?
        )*}
    };
}

/// Must be in scope wherever [`record!`] declares optional fields.
pub fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
