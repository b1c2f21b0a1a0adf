//! Finding all mistakes of a configuration, though a type gives up at its first.

use serde_json::Value;

use crate::error::Mistake;
use crate::path::KeyPath;

const MAX_MISTAKES: usize = 100;

/// Calls `read` until it gets through, and takes the setting that stopped it out of `tree` each time.
///
/// `read` adds the mistakes that did not stop it to its second argument. `unresolved` are the
/// references that led nowhere, which are the real cause of a mistake at their place.
pub(crate) fn gather<T>(
    mut tree: Value,
    unresolved: &[Mistake],
    mut read: impl FnMut(&Value, &mut Vec<Mistake>) -> Result<T, Mistake>,
) -> Result<T, Vec<Mistake>> {
    let mut found = Vec::new();
    let mut removed: Vec<KeyPath> = Vec::new();
    loop {
        let mut others = Vec::new();
        let stopper = match read(&tree, &mut others) {
            Ok(value) if found.is_empty() && others.is_empty() => return Ok(value),
            Ok(_) => None,
            Err(mistake) => Some(mistake),
        };
        for mistake in others.into_iter().chain(stopper.clone()) {
            // A section may well be incomplete once something has been taken out of it.
            let follows =
                |gone: &KeyPath| gone.starts_with(&mistake.path) || mistake.path.starts_with(gone);
            let is_known = found.iter().any(|known: &Mistake| known.path == mistake.path);
            if !is_known && !removed.iter().any(follows) {
                found.push(mistake.or_cause(unresolved));
            }
        }
        match stopper.and_then(|mistake| remove(&mut tree, &mistake.path)) {
            Some(path) if found.len() < MAX_MISTAKES => removed.push(path),
            _ => {
                found.truncate(MAX_MISTAKES);
                return Err(found);
            }
        }
    }
}

/// Takes the setting at `path` out of `tree`, or else the nearest key around it, and returns its path.
/// An element never leaves its list alone, since the later ones would then be misnumbered.
fn remove(tree: &mut Value, path: &KeyPath) -> Option<KeyPath> {
    (1..=path.0.len()).rev().find_map(|depth| {
        let outer = KeyPath(path.0.get(..depth)?.into());
        outer.remove(tree).map(|_| outer)
    })
}
