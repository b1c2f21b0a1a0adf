//! Declares stored types together with their conversions.
//!
//! Each conversion names every field and variant, so a change to a public type does not compile
//! until someone has decided what that change means for stored data.

/// The stored form of a type that the rest of the crate works with.
pub(super) trait Mirror {
    type Live;

    fn store(live: Self::Live) -> Self;
    fn load(self) -> Self::Live;
}

impl<M: Mirror> Mirror for Option<M> {
    type Live = Option<M::Live>;

    fn store(live: Self::Live) -> Self {
        live.map(M::store)
    }

    fn load(self) -> Self::Live {
        self.map(M::load)
    }
}

impl<M: Mirror> Mirror for Vec<M> {
    type Live = Vec<M::Live>;

    fn store(live: Self::Live) -> Self {
        live.into_iter().map(M::store).collect()
    }

    fn load(self) -> Self::Live {
        self.into_iter().map(M::load).collect()
    }
}

impl<M: Mirror> Mirror for Box<M> {
    type Live = Box<M::Live>;

    fn store(live: Self::Live) -> Self {
        Box::new(M::store(*live))
    }

    fn load(self) -> Self::Live {
        Box::new((*self).load())
    }
}

/// Lists the types that are their own stored form.
macro_rules! stored_as_is {
    ($($ty:ty),*) => {$(
        impl Mirror for $ty {
            type Live = Self;

            fn store(live: Self) -> Self {
                live
            }

            fn load(self) -> Self {
                self
            }
        }
    )*};
}

/// Declares structs with camelCase keys. A field of the `optional` block is left out of the JSON
/// while it holds its default.
macro_rules! stored_structs {
    ($(
        $(#[$meta:meta])*
        struct $name:ident for $live:ident {
            $($(#[$field_meta:meta])* $field:ident: $ty:ty,)*
        } $(optional {
            $($option:ident: $option_ty:ty,)*
        })?
    )*) => {$(
        #[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
        $(#[$meta])*
        #[serde(rename_all = "camelCase")]
        pub(super) struct $name {
            $($(#[$field_meta])* $field: $ty,)*
            $($(#[serde(default, skip_serializing_if = "is_default")] $option: $option_ty,)*)?
        }

        impl Mirror for $name {
            type Live = $live;

            fn store(live: $live) -> Self {
                Self {
                    $($field: Mirror::store(live.$field),)*
                    $($($option: Mirror::store(live.$option),)*)?
                }
            }

            fn load(self) -> $live {
                $live { $($field: self.$field.load(),)* $($($option: self.$option.load(),)*)? }
            }
        }
    )*};
}

/// Declares enums whose variants hold one value each, or none.
macro_rules! stored_enums {
    ($(
        $(#[$meta:meta])*
        enum $name:ident for $live:ident { $($variant:ident $(($value:ident: $ty:ty))?,)* }
    )*) => {$(
        #[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
        $(#[$meta])*
        pub(super) enum $name {
            $($variant $(($ty))?,)*
        }

        impl Mirror for $name {
            type Live = $live;

            fn store(live: $live) -> Self {
                match live {
                    $($live::$variant $(($value))? => Self::$variant $((Mirror::store($value)))?,)*
                }
            }

            fn load(self) -> $live {
                match self {
                    $(Self::$variant $(($value))? => $live::$variant $(($value.load()))?,)*
                }
            }
        }
    )*};
}

pub(super) use {stored_as_is, stored_enums, stored_structs};
