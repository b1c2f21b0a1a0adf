//! The file `.env` in a state folder. Values are taken as they stand: a key may well hold a `$`.

use std::collections::BTreeMap;
use std::path::Path;

use crate::source::read_text;
use crate::{ConfigError, Environment};

pub(crate) const FILE: &str = ".env";

impl Environment {
    /// This environment, with the variables of the `.env` in `folder` behind its own.
    pub(crate) fn with_dotenv(&self, folder: &Path) -> Result<Self, ConfigError> {
        let file = folder.join(FILE);
        let mut environment = self.clone();
        if file.exists() {
            let unreadable = |problem| ConfigError::in_file(&file, format!("the file {problem}"));
            let text = read_text(&file).map_err(unreadable)?;
            // The line itself may be a secret.
            let variables = parse(&text).map_err(|(line, problem)| ConfigError {
                line: Some(line),
                ..ConfigError::in_file(&file, problem)
            })?;
            variables
                .iter()
                .for_each(|(name, value)| environment.variables.set_default(name, value));
        }
        Ok(environment)
    }
}

/// Fails with the number of a line, and what is wrong there.
fn parse(text: &str) -> Result<BTreeMap<&str, String>, (usize, &'static str)> {
    let mut variables = BTreeMap::new();
    let mut lines = (1..).zip(text.lines());
    while let Some((number, line)) = lines.next() {
        let line = line.trim_start();
        if line.is_empty() || line.starts_with('#') {
            continue;
        }
        let is_name = |name: &str| {
            !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        };
        let pair = line.strip_prefix("export ").unwrap_or(line).split_once('=');
        let pair = pair.map(|(name, value)| (name.trim(), value)).filter(|(name, _)| is_name(name));
        let (name, value) = pair.ok_or((number, "expected NAME=value"))?;
        let quoted = ['"', '\'', '`']
            .into_iter()
            .find_map(|it| Some((it, value.trim_start().strip_prefix(it)?)));
        let Some((quote, mut rest)) = quoted else {
            variables.insert(
                name,
                value.replace('\t', " ").split(" #").next().unwrap_or_default().trim().into(),
            );
            continue;
        };
        let mut value = String::new();
        let inner = loop {
            let is_end =
                |after: &str| after.trim().is_empty() || after.trim_start().starts_with('#');
            let mut ends = rest.match_indices(quote).map(|(at, _)| rest.split_at(at));
            let is_closed = |(inner, end): &(&str, &str)| {
                end.strip_prefix(quote).is_some_and(is_end)
                    && !(quote == '"' && inner.ends_with('\\'))
            };
            if let Some((inner, _)) = ends.find(is_closed) {
                break value + inner;
            }
            value.extend([rest, "\n"]);
            (_, rest) = lines.next().ok_or((number, "the quotation mark is never closed"))?;
        };
        variables.insert(
            name,
            if quote == '"' { inner.replace("\\n", "\n").replace("\\\"", "\"") } else { inner },
        );
    }
    Ok(variables)
}
