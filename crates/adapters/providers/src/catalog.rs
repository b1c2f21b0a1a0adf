//! What is known of vendors' models without asking them. `cargo xtask catalog` writes the data.

use cheliped_plugin::ModelInfo;

/// The models in `json`, with `default` first.
pub(crate) fn read(json: &str, default: &str) -> Vec<ModelInfo> {
    let mut models: Vec<ModelInfo> = serde_json::from_str(json).unwrap_or_default();
    models.sort_by_key(|model| model.id != default);
    models
}

/// The model `id`, or else one like the newest of its family that is not newer than it. That has no
/// prices, since a wrong one would break a budget in silence.
pub(crate) fn find(models: &[ModelInfo], id: &str) -> Option<ModelInfo> {
    if let Some(model) = models.iter().find(|model| model.id == id) {
        return Some(model.clone());
    }
    let wanted = Name::of(id);
    let relatives = models.iter().map(|model| (Name::of(&model.id), model)).filter(|(name, _)| {
        name.words.first() == wanted.words.first()
            && name.version <= wanted.version
            && name.version.is_empty() == wanted.version.is_empty()
    });
    let closeness = |name: &Name<'_>| (name.words == wanted.words, name.version.clone());
    let (_, relative) = relatives.max_by_key(|(name, _)| closeness(name))?;
    let mut model = relative.clone();
    (model.id, model.cost) = (id.into(), None);
    Some(model)
}

/// `claude-opus-5-6` has the words `claude` and `opus`, and the version 5.6.
struct Name<'a> {
    words: Vec<&'a str>,
    version: Vec<u8>,
}

impl<'a> Name<'a> {
    fn of(id: &'a str) -> Self {
        let parts = id.split(['-', '.']).filter(|part| !matches!(*part, "latest" | "preview"));
        let (numbers, words): (Vec<_>, _) = parts.partition(|part| part.parse::<u64>().is_ok());
        // A longer number is a date.
        Self { words, version: numbers.iter().map_while(|number| number.parse().ok()).collect() }
    }
}
