//! The format of a backup: a tar file, which `tar` can list and unpack too.
//!
//! | Entry | Holds |
//! |---|---|
//! | `manifest.json` | Where each numbered entry belongs. It comes first |
//! | `state.db` | The SQLite store, if there is one |
//! | `files/<number>` | A file, or a folder with all that is in it |
//! | `sha256` | A digest of the entries before it. It comes last, so a file that is cut short lacks it |

use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use tar::{EntryType, Header};

use super::STORE;
use super::place::{PortablePath, beneath, stays_inside};

const FORMAT: u32 = 1;
const MANIFEST: &str = "manifest.json";
const FILES: &str = "files";
const CHECKSUM: &str = "sha256";
const MAX_MANIFEST_BYTES: u64 = 16 << 20;

#[derive(Serialize, Deserialize)]
struct Manifest {
    format: u32,
    places: Vec<PortablePath>,
}

/// What an entry of a backup stands for.
#[derive(Clone)]
pub(super) enum Name {
    Store,
    /// The path `rest` from the place with this number. An empty path is the place itself.
    Within {
        place: usize,
        rest: PathBuf,
    },
}

#[derive(Clone, PartialEq)]
pub(super) enum Kind {
    File,
    Folder,
    /// A symbolic link, with its target.
    Link(PathBuf),
}

#[derive(Clone)]
pub(super) struct Entry {
    pub(super) name: Name,
    pub(super) kind: Kind,
    pub(super) mode: u32,
    /// When it was last changed, in seconds since 1970.
    pub(super) modified: u64,
}

impl Name {
    fn path(&self) -> PathBuf {
        match self {
            Self::Store => STORE.into(),
            Self::Within { place, rest } => {
                beneath(&Path::new(FILES).join(place.to_string()), rest)
            }
        }
    }

    fn parse(path: &Path) -> anyhow::Result<Self> {
        ensure!(stays_inside(path), "its entry {} leaves its folder", path.display());
        if path == Path::new(STORE) {
            return Ok(Self::Store);
        }
        let within = || {
            let mut parts = path.strip_prefix(FILES).ok()?.components();
            let place = parts.next()?.as_os_str().to_str()?.parse().ok()?;
            Some(Self::Within { place, rest: parts.collect() })
        };
        within().with_context(|| format!("its entry {} belongs nowhere", path.display()))
    }
}

/// A reader that keeps a digest of the bytes that it passes on.
struct Digesting<R> {
    inner: R,
    sum: Sha256,
}

impl<R: Read> Digesting<R> {
    fn new(inner: R) -> Self {
        Self { inner, sum: Sha256::new() }
    }

    /// Reads what is left, and returns the digest of all that has been read.
    fn finish(mut self) -> io::Result<Vec<u8>> {
        io::copy(&mut self, &mut io::sink())?;
        Ok(self.sum.finalize().to_vec())
    }
}

impl<R: Read> Read for Digesting<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.inner.read(buffer)?;
        self.sum.update(buffer.get(..length).unwrap_or_default());
        Ok(length)
    }
}

pub(super) fn digest(contents: impl Read) -> io::Result<Vec<u8>> {
    Digesting::new(contents).finish()
}

/// The digest of a backup's entries so far.
#[derive(Default)]
struct Checksum(Sha256);

impl Checksum {
    fn add(&mut self, path: &Path, kind: &Kind, contents: &[u8]) {
        let target = match kind {
            Kind::Link(target) => target.as_path(),
            Kind::File | Kind::Folder => Path::new(""),
        };
        for path in [path, target] {
            // Whole components, since tar may spell a path with other separators.
            path.components().for_each(|part| self.0.update(part.as_os_str().as_encoded_bytes()));
            self.0.update([0]);
        }
        self.0.update(contents);
    }

    fn hex(self) -> String {
        self.0.finalize().iter().map(|byte| format!("{byte:02x}")).collect()
    }
}

pub(super) struct Writer<'a> {
    tar: tar::Builder<BufWriter<&'a File>>,
    checksum: Checksum,
}

impl<'a> Writer<'a> {
    pub(super) fn begin(file: &'a File, places: Vec<PortablePath>) -> anyhow::Result<Self> {
        let tar = tar::Builder::new(BufWriter::new(file));
        let mut writer = Self { tar, checksum: Checksum::default() };
        let manifest = serde_json::to_vec_pretty(&Manifest { format: FORMAT, places })?;
        writer.add_file(header(EntryType::Regular, 0o600, 0), Path::new(MANIFEST), &*manifest)?;
        Ok(writer)
    }

    /// Adds `entry`. Only a file has `contents`.
    pub(super) fn add(&mut self, entry: &Entry, contents: impl Read) -> io::Result<()> {
        let path = entry.name.path();
        let header = |kind| header(kind, entry.mode, entry.modified);
        match &entry.kind {
            Kind::File => return self.add_file(header(EntryType::Regular), &path, contents),
            Kind::Folder => {
                self.tar.append_data(&mut header(EntryType::Directory), &path, io::empty())?;
            }
            Kind::Link(target) => {
                self.tar.append_link(&mut header(EntryType::Symlink), &path, target)?;
            }
        }
        self.checksum.add(&path, &entry.kind, &digest(io::empty())?);
        Ok(())
    }

    /// The size goes into the header afterwards, since an agent may be changing the file.
    fn add_file(&mut self, mut header: Header, path: &Path, contents: impl Read) -> io::Result<()> {
        let mut contents = Digesting::new(contents);
        let mut writer = self.tar.append_writer(&mut header, path)?;
        io::copy(&mut contents, &mut writer)?;
        writer.finish()?;
        self.checksum.add(path, &Kind::File, &contents.finish()?);
        Ok(())
    }

    pub(super) fn finish(mut self) -> io::Result<()> {
        let sum = std::mem::take(&mut self.checksum).hex();
        self.add_file(header(EntryType::Regular, 0o600, 0), Path::new(CHECKSUM), sum.as_bytes())?;
        self.tar.into_inner()?.flush()
    }
}

fn header(kind: EntryType, mode: u32, modified: u64) -> Header {
    let mut header = Header::new_gnu();
    header.set_entry_type(kind);
    header.set_size(0);
    header.set_mode(mode);
    header.set_mtime(modified);
    header.set_uid(0);
    header.set_gid(0);
    header
}

/// Shows `visit` each entry of the backup at `file`, with the places and its contents, and returns
/// the places. Only the end shows whether the entries were whole.
pub(super) fn read(
    file: &Path,
    mut visit: impl FnMut(&[PortablePath], &Entry, &mut dyn Read) -> anyhow::Result<()>,
) -> anyhow::Result<Vec<PortablePath>> {
    let mut tar = tar::Archive::new(BufReader::new(File::open(file)?));
    let mut entries = tar.entries()?;
    let first = entries.next().and_then(Result::ok);
    let first = first.filter(|first| first.path().is_ok_and(|path| path == Path::new(MANIFEST)));
    let mut json = Vec::new();
    first.context("it is not a backup")?.take(MAX_MANIFEST_BYTES).read_to_end(&mut json)?;
    let Manifest { format, places } =
        serde_json::from_slice(&json).context("its manifest cannot be read")?;
    ensure!(format <= FORMAT, "a later release wrote it; upgrade Cheliped");

    let mut checksum = Checksum::default();
    checksum.add(Path::new(MANIFEST), &Kind::File, &digest(&*json)?);
    for stored in entries {
        let stored = stored.context("it is damaged")?;
        let path = stored.path()?.into_owned();
        if path == Path::new(CHECKSUM) {
            let mut sum = Vec::new();
            stored.take(128).read_to_end(&mut sum)?;
            ensure!(sum == checksum.hex().as_bytes(), "it is damaged: its checksum does not match");
            return Ok(places);
        }
        let header = stored.header();
        let kind = match (header.entry_type(), stored.link_name()?) {
            (EntryType::Regular, _) => Kind::File,
            (EntryType::Directory, _) => Kind::Folder,
            (EntryType::Symlink, Some(target)) => Kind::Link(target.into_owned()),
            _ => bail!("its entry {} is no file, folder or symbolic link", path.display()),
        };
        let entry = Entry {
            name: Name::parse(&path)?,
            kind,
            mode: header.mode()? & 0o777,
            modified: header.mtime()?,
        };
        let mut contents = Digesting::new(stored);
        visit(&places, &entry, &mut contents)?;
        checksum.add(&path, &entry.kind, &contents.finish()?);
    }
    bail!("it is cut short")
}
