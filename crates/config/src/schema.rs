//! The keys that our types read, learned from their `Deserialize` implementations.

use std::fmt::Display;
use std::iter::once;

use serde::de::value::{MapDeserializer, SeqDeserializer};
use serde::de::{self, DeserializeOwned, Deserializer, IntoDeserializer, Visitor};

use crate::path::{KeyPath, Step};

type Fields = &'static [&'static str];

/// The types that read a configuration, each with the section that it reads.
#[derive(Default)]
pub(crate) struct Schema {
    types: Vec<SectionType>,
    /// Keys that are looked up by name, such as the ids of the registered channels.
    keys: Vec<KeyPath>,
}

struct SectionType {
    section: KeyPath,
    fields_at: fn(&[Step]) -> Fields,
}

impl Schema {
    /// Notes that a `T` reads `section`, in which `*` stands for any key.
    pub(crate) fn add<T: DeserializeOwned>(&mut self, section: KeyPath) {
        self.types.push(SectionType { section, fields_at: fields_at::<T> });
    }

    /// Notes that the key at `path` is read, though it is no field of a type.
    pub(crate) fn add_key(&mut self, path: KeyPath) {
        self.keys.push(path);
    }

    /// Adds `inner`, whose paths start at `root`.
    pub(crate) fn mount(&mut self, root: &KeyPath, inner: Self) {
        let types = inner.types.into_iter();
        self.types.extend(types.map(|it| SectionType { section: root.join(&it.section), ..it }));
        self.keys.extend(inner.keys.iter().map(|path| root.join(path)));
    }

    /// Returns the keys that are read in `section`.
    pub(crate) fn keys_of(&self, section: &[Step]) -> Vec<&str> {
        let mut keys = Vec::new();
        for SectionType { section: pattern, fields_at } in &self.types {
            if let Some((start, rest)) = section.split_at_checked(pattern.0.len())
                && pattern.is_pattern_of(start)
            {
                keys.extend_from_slice(fields_at(rest));
            }
        }
        keys.extend(self.keys.iter().filter_map(|path| match path.0.split_last() {
            Some((Step::Key(key), parent)) if parent == section => Some(key.as_str()),
            _ => None,
        }));
        keys
    }
}

/// Returns the field names of the struct at `path` inside a `T`, or none if no struct is there.
fn fields_at<T: DeserializeOwned>(path: &[Step]) -> Fields {
    T::deserialize(Probe(path)).err().map_or(&[], |Found(fields)| fields)
}

/// A document that holds nothing but one path. A derived struct names its fields to the
/// deserializer, so the probe learns them at the path's end, and stops with them as its error.
struct Probe<'a>(&'a [Step]);

#[derive(Debug, thiserror::Error)]
#[error("found the fields {0:?}")]
struct Found(Fields);

impl de::Error for Found {
    fn custom<T: Display>(_: T) -> Self {
        Self(&[])
    }
}

impl<'de> Deserializer<'de> for Probe<'_> {
    type Error = Found;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Found> {
        match self.0.split_first() {
            Some((Step::Key(key), rest)) => {
                visitor.visit_map(MapDeserializer::new(once((key.as_str(), Probe(rest)))))
            }
            Some((Step::Index(_), rest)) => {
                visitor.visit_seq(SeqDeserializer::new(once(Probe(rest))))
            }
            None => Err(Found(&[])),
        }
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        fields: Fields,
        visitor: V,
    ) -> Result<V::Value, Found> {
        if self.0.is_empty() { Err(Found(fields)) } else { self.deserialize_any(visitor) }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Found> {
        visitor.visit_some(self)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        visitor: V,
    ) -> Result<V::Value, Found> {
        visitor.visit_newtype_struct(self)
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf unit
        unit_struct seq tuple tuple_struct map enum identifier ignored_any
    }
}

impl IntoDeserializer<'_, Found> for Probe<'_> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}
