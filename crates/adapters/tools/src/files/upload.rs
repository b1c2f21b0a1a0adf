use std::path::Path;

use cheliped_plugin::{OutputFile, ToolError, ToolOutput};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Call, Scope};

const MAX_BYTES: usize = 20 << 20;

#[derive(Deserialize, JsonSchema)]
pub(super) struct Upload {
    #[serde(alias = "path")]
    file_path: String,
    description: Option<String>,
}

impl Call for Upload {
    const NAME: &str = "UploadUserFile";
    const DESCRIPTION: &str = "Sends a file to the user with your reply.";

    fn run(self, scope: &Scope) -> Result<ToolOutput, ToolError> {
        let bytes = scope.read(&self.file_path, |place| place.load(&place.path, MAX_BYTES))?;
        if bytes.is_empty() {
            return Err(ToolError::new(format!("{} is empty", self.file_path)));
        }
        let path = Path::new(&self.file_path);
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let about = self.description.map(|about| format!(" ({about})")).unwrap_or_default();
        let mut output = ToolOutput::from(format!("{name}{about} goes out with your reply."));
        output.files.push(OutputFile::new(name, media_type(path, &bytes), bytes));
        Ok(output)
    }
}

fn media_type(path: &Path, bytes: &[u8]) -> &'static str {
    let is_text = !bytes.contains(&0) && str::from_utf8(bytes).is_ok();
    // Text may start like a short signature: `BM`, `MZ`, `ID3`. A PDF may be all text.
    if let Some(format) = infer::get(bytes).filter(|it| !is_text || it.extension() == "pdf") {
        return format.mime_type();
    }
    match path.extension().unwrap_or_default().to_string_lossy().to_lowercase().as_str() {
        "csv" => "text/csv",
        "htm" | "html" => "text/html",
        "ics" => "text/calendar",
        "json" => "application/json",
        "md" => "text/markdown",
        "mp3" => "audio/mpeg",
        "rtf" => "application/rtf",
        "svg" => "image/svg+xml",
        "tsv" => "text/tab-separated-values",
        "txt" => "text/plain",
        "vcf" => "text/vcard",
        "xml" => "application/xml",
        "yaml" | "yml" => "application/yaml",
        _ if is_text => "text/plain",
        _ => "application/octet-stream",
    }
}
