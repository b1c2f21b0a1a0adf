//! `$include`: a file or a list of files takes an object's place, and the object's own keys win.

use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::error::{ConfigError, Mistake};
use crate::path::KeyPath;
use crate::source::Source;

const MAX_DEPTH: usize = 10;

/// Returns the whole configuration, and its files in rising order of precedence. `tried` gains each file
/// that is to be included, whether or not it can be.
pub(crate) fn read(
    file: &Path,
    tried: &mut Vec<PathBuf>,
) -> Result<(Value, Vec<Source>), ConfigError> {
    let absolute = std::path::absolute(file).ok();
    let folder = absolute.and_then(|file| file.parent()?.canonicalize().ok()).unwrap_or_default();
    let mut reader = Reader { folder, open: Vec::new(), sources: Vec::new(), tried };
    let tree = reader.file(file, KeyPath::default())?;
    Ok((tree, reader.sources))
}

struct Reader<'a> {
    /// The folder that every included file must be in.
    folder: PathBuf,
    /// The files that are being read, outermost first.
    open: Vec<PathBuf>,
    sources: Vec<Source>,
    tried: &'a mut Vec<PathBuf>,
}

impl Reader<'_> {
    fn file(&mut self, file: &Path, mount: KeyPath) -> Result<Value, ConfigError> {
        let (source, mut tree) = Source::read(file, mount.clone())?;
        self.open.push(file.canonicalize().unwrap_or_default());
        self.expand(&mut tree, &mount, &source)?;
        self.open.pop();
        self.sources.push(source);
        Ok(tree)
    }

    fn expand(
        &mut self,
        value: &mut Value,
        path: &KeyPath,
        source: &Source,
    ) -> Result<(), ConfigError> {
        let names = value.as_object_mut().and_then(|members| members.remove("$include"));
        let mut included = Value::Null;
        for name in names
            .iter()
            .flat_map(|names| names.as_array().map_or(std::slice::from_ref(names), Vec::as_slice))
        {
            let file = self.check(name, source).map_err(|problem| {
                Source::locate(
                    std::slice::from_ref(source),
                    &source.file,
                    Mistake::new(path.key("$include"), problem),
                )
            })?;
            merge(&mut included, self.file(&file, path.clone())?);
        }
        for (path, child) in path.children(value) {
            self.expand(child, &path, source)?;
        }
        if !included.is_null() {
            let own = std::mem::replace(value, included);
            if own.as_object().is_some_and(|members| !members.is_empty()) {
                merge(value, own);
            }
        }
        Ok(())
    }

    fn check(&mut self, name: &Value, source: &Source) -> Result<PathBuf, String> {
        let name = name.as_str().ok_or("expected a file name, or a list of them")?;
        let named = source.file.with_file_name("").join(name);
        self.tried.push(named.clone());
        let file = named.canonicalize().map_err(|error| format!("cannot read {name}: {error}"))?;
        if !file.starts_with(&self.folder) {
            Err(format!("{name} is outside {}", self.folder.display()))
        } else if self.open.contains(&file) {
            Err(format!("{name} includes itself"))
        } else if self.open.len() > MAX_DEPTH {
            Err(format!("includes go more than {MAX_DEPTH} levels deep"))
        } else {
            Ok(file)
        }
    }
}

/// Objects merge key by key, lists are joined, and anything else is replaced.
fn merge(base: &mut Value, over: Value) {
    match (base, over) {
        (Value::Object(base), Value::Object(over)) => {
            over.into_iter()
                .for_each(|(key, value)| merge(base.entry(key).or_insert(Value::Null), value));
        }
        (Value::Array(base), Value::Array(over)) => base.extend(over),
        (base, over) => *base = over,
    }
}
