//! From the wire's attachments to files that have been checked.

use base64::Engine;
use base64::alphabet::STANDARD;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use cheliped_agents::{Error, Settings, Upload, UploadLimits, Uploads};
use cheliped_protocol::wire::{self, UploadContent};

const BASE64: GeneralPurpose = GeneralPurpose::new(
    &STANDARD,
    GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent),
);

pub(super) async fn check(
    settings: &Settings,
    uploads: Vec<wire::Upload>,
) -> Result<Uploads, Error> {
    if uploads.is_empty() {
        return Ok(Uploads::default());
    }
    let read_all = move || (1..).zip(uploads).map(read).collect::<Result<_, _>>();
    let uploads = tokio::task::spawn_blocking(read_all).await;
    let uploads = uploads.map_err(|error| Error::Unavailable(error.to_string()))??;
    Uploads::check(UploadLimits::of(&settings.config), uploads).await
}

fn read((number, upload): (usize, wire::Upload)) -> Result<Upload, Error> {
    let bytes = match upload.content {
        Some(UploadContent::Base64(text)) => decode(&text).ok_or_else(|| {
            Error::invalid(format!("attachment {number}: its content is not valid base64"))
        })?,
        Some(UploadContent::Bytes(data) | UploadContent::Buffer { data }) => data,
        _ => Vec::new(),
    };
    Ok(Upload::new(bytes).file_name(upload.file_name).mime_type(upload.mime_type))
}

fn decode(text: &str) -> Option<Vec<u8>> {
    let text = text
        .trim_start()
        .strip_prefix("data:")
        .and_then(|url| url.split_once(";base64,"))
        .map_or(text, |(_, data)| data);
    BASE64.decode(text.split_ascii_whitespace().collect::<String>()).ok()
}
