//! The folder of a guest or a tenant's user in the workspace, and a session's, with `input/`, `output/` and `temp/`.
//!
//! Each is made when a turn first needs it. A command may have left links there, so everything goes
//! through a handle on the workspace.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use cap_std::fs::{Dir, OpenOptions};
use cheliped_sessions::{SessionKey, outside_id};
use cheliped_types::{Attachment, Principal, TurnSpec, WorkspaceAccess, text};

const MAX_NAMESAKES: usize = 1000;

/// Holds a folder for each guest and each room, in the agent's workspace.
const GUESTS: &str = ".guests";
/// Holds a folder for each tenant, with one for each of its users.
const USERS: &str = ".users";
/// Where an owner's turns work if they may not change the workspace.
const SANDBOX: &str = ".sandbox";
const SESSIONS: &str = ".sessions";

/// The folder in which the tools of `principal` work in a turn with `spec`, if that has a workspace.
pub fn working_folder(principal: &Principal, spec: &TurnSpec) -> Option<PathBuf> {
    let workspace = spec.workspace.as_deref()?;
    if let Some(user) = principal.user() {
        return Some(workspace.join(of_group(&SessionKey::of_user(user))));
    }
    Some(match (principal.scope(), spec.sandbox) {
        (Some(scope), _) => workspace.join(GUESTS).join(outside_id::folder_name(&scope, &scope)),
        (None, None | Some(WorkspaceAccess::ReadWrite)) => workspace.to_owned(),
        (None, Some(_)) => workspace.join(SANDBOX),
    })
}

/// The folder of the tenant or the user with the key `group`, relative to the workspace.
pub(crate) fn of_group(group: &SessionKey) -> PathBuf {
    let parts = group.rest().split_terminator('/');
    [USERS.into()].into_iter().chain(parts.map(|id| outside_id::folder_name(id, id))).collect()
}

/// The folder of `session`, relative to the one in which its tools work.
pub(crate) fn name(session: &SessionKey) -> String {
    format!("{SESSIONS}/{}", outside_id::folder_name(session.rest(), session.as_str()))
}

/// The name that the folder of `session` has beside a store of format 1. Its hash is FNV-1a.
fn name_in_format_1(session: &SessionKey) -> String {
    let hash = session
        .as_str()
        .bytes()
        .fold(0x811c_9dc5_u32, |hash, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193));
    let readable =
        text::prefix(session.rest(), 48).replace(|c: char| !c.is_ascii_alphanumeric(), "-");
    format!("{SESSIONS}/{readable}-{hash:08x}")
}

/// Deletes the folder that `session` has in `workspace`, if it has one.
pub async fn remove_session_folder(workspace: &Path, session: &SessionKey) -> io::Result<()> {
    for folder in [name(session), name_in_format_1(session)] {
        unless_absent(within(workspace, move |workspace| workspace.remove_dir_all(folder)).await)?;
    }
    Ok(())
}

pub(crate) fn unless_absent<T: Default>(result: io::Result<T>) -> io::Result<T> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(T::default()),
        other => other,
    }
}

/// If `folder` is a guest's [working folder](working_folder), deletes the notes and files in it.
/// The folders of sessions stay, since each goes with its own session.
pub async fn clear_guest_folder(folder: &Path) -> io::Result<()> {
    if !folder.parent().is_some_and(|parent| parent.ends_with(GUESTS)) {
        return Ok(());
    }
    let clear = |folder: &Dir| {
        for entry in folder.entries()? {
            let entry = entry?;
            match entry.file_type()?.is_dir() {
                true if entry.file_name() == SESSIONS => _ = entry.remove_dir(),
                true => folder.remove_dir_all(entry.file_name())?,
                false => entry.remove_file()?,
            }
        }
        Ok(())
    };
    match within(folder, clear).await {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
        cleared => cleared?,
    }
    // The folder's name tells who has written, so it stays only if it holds another session's folder.
    let _ = tokio::fs::remove_dir(folder).await;
    Ok(())
}

pub(crate) async fn within<T: Send + 'static>(
    workspace: &Path,
    work: impl FnOnce(&Dir) -> io::Result<T> + Send + 'static,
) -> io::Result<T> {
    let workspace = workspace.to_owned();
    tokio::task::spawn_blocking(move || {
        work(&Dir::open_ambient_dir(workspace, cap_std::ambient_authority())?)
    })
    .await?
}

/// The last part of the sender's name for the file, without anything that a shell would mind.
pub(crate) fn file_name(file: &Attachment, bytes: &[u8]) -> String {
    let given =
        file.name.as_deref().and_then(|name| name.rsplit(['/', '\\']).next()).unwrap_or_default();
    let plain = given.replace(|c: char| !c.is_alphanumeric() && !"._-".contains(c), "_");
    let is_extension =
        |(_, end): &(&str, &str)| end.len() <= 10 && end.contains(char::is_alphabetic);
    let (stem, extension) = match plain.rsplit_once('.').filter(is_extension) {
        Some(own) => own,
        None => (&*plain, fitting_extension(file, bytes).unwrap_or_default()),
    };
    let stem =
        Some(stem.trim_start_matches(['.', '-'])).filter(|stem| !stem.is_empty()).unwrap_or("file");
    format!("{}.{}", text::prefix(stem, 48), extension).trim_end_matches('.').into()
}

/// Programs tell a format by it. A text file with a name, such as `Makefile`, needs none.
fn fitting_extension(file: &Attachment, bytes: &[u8]) -> Option<&'static str> {
    let Some(kind) = file.mime_type.strip_prefix("text/") else {
        return Some(infer::get(bytes)?.extension());
    };
    file.name.is_none().then_some(match kind.split(';').next()? {
        "calendar" => "ics",
        "csv" => "csv",
        "html" => "html",
        "markdown" => "md",
        "vcard" | "x-vcard" => "vcf",
        _ => "txt",
    })
}

/// Never replaces a file: a namesake gets a number.
pub(crate) fn save(workspace: &Dir, folder: &str, name: &str, bytes: &[u8]) -> io::Result<String> {
    workspace.create_dir_all(folder)?;
    let numbered = (2..MAX_NAMESAKES).map(|number| format!("{folder}/{number}-{name}"));
    for path in [format!("{folder}/{name}")].into_iter().chain(numbered) {
        match workspace.open_with(&path, OpenOptions::new().write(true).create_new(true)) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
            file => return file?.write_all(bytes).map(|()| path),
        }
    }
    Err(io::ErrorKind::AlreadyExists.into())
}
