use std::fmt::Display;
use std::io;
use std::path::{Path, PathBuf};

use cheliped_plugin::ModelError;
use cheliped_types::FailureKind;

/// Why a model cannot be made ready.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum LoadError {
    /// There is no model of that name, or the hub does not grant access to it.
    #[error("{0}")]
    NotFound(String),
    /// The hub's address, token or proxy is malformed.
    #[error("the hub's {0} is not valid")]
    Setting(&'static str),
    /// The hub does not answer.
    #[error("the model is not downloaded yet, and the hub cannot be reached: {0}")]
    Unreachable(String),
    /// A download failed. The next try continues it.
    #[error("the download of {file} failed: {problem}")]
    #[non_exhaustive]
    Download {
        /// The file's name in the model.
        file: String,
        /// What went wrong.
        problem: String,
    },
    /// The model is of a kind that this crate cannot run.
    #[error("{0} is not supported: only Llama and Qwen2 chat models with safetensors weights are")]
    Unsupported(String),
    /// A file does not hold what it should.
    #[error(
        "{} is damaged: {problem}. If the model was downloaded, delete its folder to get it anew",
        path.display()
    )]
    #[non_exhaustive]
    Damaged {
        /// The file, or the folder if the files do not fit together.
        path: PathBuf,
        /// What is wrong with the file.
        problem: String,
    },
    /// A file cannot be read or written.
    #[error("cannot use {}: {error}", path.display())]
    #[non_exhaustive]
    Io {
        /// The file's path.
        path: PathBuf,
        /// The operating system's error.
        error: io::Error,
    },
}

impl LoadError {
    pub(crate) fn io(path: &Path) -> impl Fn(io::Error) -> Self {
        move |error| Self::Io { path: path.into(), error }
    }

    pub(crate) fn damaged(path: &Path, problem: impl Display) -> Self {
        Self::Damaged { path: path.into(), problem: first_line(problem) }
    }

    pub(crate) fn download(file: &str, problem: impl Display) -> Self {
        Self::Download { file: file.into(), problem: problem.to_string() }
    }
}

impl From<LoadError> for ModelError {
    fn from(error: LoadError) -> Self {
        let kind = match error {
            LoadError::NotFound(_) | LoadError::Unsupported(_) => FailureKind::ModelNotFound,
            LoadError::Download { .. } => FailureKind::ServerError,
            // Not `Unreachable` for the hub: users would be told to check the model's server.
            _ => FailureKind::Unknown,
        };
        Self::new(kind, error.to_string())
    }
}

/// The error for a model that has loaded and then cannot compute.
pub(crate) fn failed(cause: impl Display) -> ModelError {
    ModelError::new(FailureKind::Unknown, first_line(cause))
}

/// candle appends a backtrace to its errors.
fn first_line(text: impl Display) -> String {
    text.to_string().lines().next().unwrap_or_default().into()
}
