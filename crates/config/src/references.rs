//! `${VAR}` inside strings, and secret references in their place.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::Value;

use crate::Environment;
use crate::error::Mistake;
use crate::path::KeyPath;
use crate::source::read_text;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct SecretRef {
    source: String,
    provider: Option<String>,
    id: String,
}

#[derive(Deserialize, Default)]
#[serde(default)]
struct Secrets {
    providers: BTreeMap<String, SecretProvider>,
    /// The provider for each source, where a reference names none.
    defaults: BTreeMap<String, String>,
}

#[derive(Deserialize, Default)]
#[serde(default)]
struct SecretProvider {
    allowlist: Option<Vec<String>>,
    path: Option<PathBuf>,
    mode: Option<String>,
}

struct Resolver<'a> {
    environment: Environment,
    folder: &'a Path,
    secrets: Secrets,
    unresolved: Vec<Mistake>,
}

/// Replaces the references in `tree`, and lists those that lead nowhere. Also returns the
/// environment with the file's own `env` section behind it. `private` gains the files of secrets.
pub(crate) fn resolve(
    tree: &mut Value,
    folder: &Path,
    environment: &Environment,
    private: &mut Vec<PathBuf>,
) -> (Environment, Vec<Mistake>) {
    let mut resolver = Resolver {
        environment: environment.clone(),
        folder,
        secrets: Secrets::default(),
        unresolved: Vec::new(),
    };
    resolver.environment.variables = environment.variables.unread();
    let mut section = |name| {
        let mut section = tree.as_object_mut()?.remove(name)?;
        resolver.walk(&mut section, &[name].into());
        Some(section)
    };
    let env = section("env").unwrap_or_default();
    let secrets = section("secrets");
    for (name, value) in
        [env.get("vars"), Some(&env)].into_iter().flatten().filter_map(Value::as_object).flatten()
    {
        if let Some(value) = value.as_str() {
            resolver.environment.variables.set_default(name, value);
        }
    }
    let unread = [
        ("env", "shellEnv", env.get("shellEnv").cloned()),
        ("secrets", "egressProxy", secrets.as_ref().and_then(|it| it.get("egressProxy")).cloned()),
    ];
    match secrets.map(serde_json::from_value).transpose() {
        Ok(secrets) => resolver.secrets = secrets.unwrap_or_default(),
        Err(error) => resolver.unresolved.push(Mistake::new(["secrets"], error)),
    }
    let files = resolver.secrets.providers.values().filter_map(|provider| provider.path.as_ref());
    private.extend(files.map(|file| resolver.environment.resolve(folder, file)));
    resolver.walk(tree, &KeyPath::default());
    // These go back, to be judged with the other keys that nothing reads.
    for (section, key, value) in unread {
        if let (Some(root), Some(value)) = (tree.as_object_mut(), value) {
            root.insert(section.into(), Value::from_iter([(key, value)]));
        }
    }
    (resolver.environment, resolver.unresolved)
}

fn is_name(name: &str) -> bool {
    name.starts_with(|c: char| !c.is_ascii_digit())
        && name.chars().all(|c| matches!(c, 'A'..='Z' | '0'..='9' | '_'))
}

/// Says whether the setting at `path` is a key or a token. A password may well start with `$`.
fn is_secret(path: &KeyPath) -> bool {
    let path = path.to_string().to_lowercase();
    ["apikey", "_key", "token"].iter().any(|ending| path.ends_with(ending))
}

impl Resolver<'_> {
    fn walk(&mut self, value: &mut Value, path: &KeyPath) {
        let resolved = match (&*value, SecretRef::deserialize(&*value)) {
            (Value::String(text), _) => match text.strip_prefix('$') {
                // No key looks like that, and as text it would fail far from here.
                Some(name) if is_name(name) && is_secret(path) => {
                    self.variable(name).map(Into::into)
                }
                _ => self.substitute(text),
            },
            (Value::Object(_), Ok(reference)) => self.secret(&reference),
            _ => {
                return path
                    .children(value)
                    .into_iter()
                    .for_each(|(path, child)| self.walk(child, &path));
            }
        };
        match resolved {
            Ok(text) => *value = text.into(),
            Err(problem) => self.unresolved.push(Mistake::new(path.clone(), problem)),
        }
    }

    fn variable(&self, name: &str) -> Result<&str, String> {
        self.environment
            .get(name)
            .ok_or_else(|| format!("the environment variable {name} is not set"))
    }

    /// Only upper-case names are replaced, and `$${NAME}` stands for the text `${NAME}`.
    fn substitute(&self, mut text: &str) -> Result<String, String> {
        let mut out = String::new();
        while let Some((before, after)) = text.split_once("${") {
            let reference = after.split_once('}').filter(|(name, _)| is_name(name));
            let (kept, inserted, rest) = match (reference, before.strip_suffix('$')) {
                (Some(_), Some(unescaped)) => (unescaped, "${", after),
                (Some((name, rest)), None) => (before, self.variable(name)?, rest),
                (None, _) => (before, "${", after),
            };
            out.extend([kept, inserted]);
            text = rest;
        }
        Ok(out + text)
    }

    fn secret(&self, SecretRef { source, provider, id }: &SecretRef) -> Result<String, String> {
        let name = provider
            .as_ref()
            .or(self.secrets.defaults.get(source))
            .map_or("default", String::as_str);
        let provider = self.secrets.providers.get(name);
        match source.as_str() {
            "env"
                if provider
                    .and_then(|it| it.allowlist.as_ref())
                    .is_some_and(|allowed| !allowed.contains(id)) =>
            {
                Err(format!("{id} is not in secrets.providers.{name}.allowlist"))
            }
            "env" => self.variable(id).map(Into::into),
            "file" => {
                let path = provider
                    .and_then(|it| it.path.as_ref())
                    .ok_or(format!("secrets.providers.{name}.path is not set"))?;
                let file = self.environment.resolve(self.folder, path);
                let text =
                    read_text(&file).map_err(|problem| format!("{} {problem}", file.display()))?;
                if provider.and_then(|it| it.mode.as_deref()) == Some("singleValue") {
                    return Ok(text.trim().into());
                }
                let json: Value = serde_json::from_str(&text)
                    .map_err(|_| format!("{} is not JSON", file.display()))?;
                let found = json.pointer(id).and_then(Value::as_str);
                found
                    .map(Into::into)
                    .ok_or_else(|| format!("{} has no string at {id}", file.display()))
            }
            other => {
                Err(format!("secrets from the source {other} are not supported; use env or file"))
            }
        }
    }
}
