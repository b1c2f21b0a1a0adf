//! Shorthands for declaring wire types.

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
