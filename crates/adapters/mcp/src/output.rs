//! A call's result, as a model is shown it.

use base64::prelude::{BASE64_STANDARD, Engine};
use cheliped_plugin::{Image, ToolError, ToolOutput};
use rmcp::model::{CallToolResult, ContentBlock, ResourceContents};
use serde_json::Value;

use crate::secrets::Secrets;

const MAX_IMAGES: usize = 8;

pub(crate) fn convert(result: CallToolResult, secrets: &Secrets) -> Result<ToolOutput, ToolError> {
    let mut output = ToolOutput::default();
    let mut parts: Vec<_> =
        result.content.into_iter().map(|block| describe(block, &mut output.images)).collect();
    // Most servers repeat it as text.
    if let Some(data) = result.structured_content
        && !parts.iter().any(|part| serde_json::from_str::<Value>(part).is_ok_and(|it| it == data))
    {
        parts.push(data.to_string());
    }
    output.text = secrets.hide_credentials(parts.join("\n"));
    match result.is_error {
        Some(true) if output.text.is_empty() => Err(ToolError::new("the tool failed")),
        Some(true) => Err(ToolError::new(secrets.hide_all(output.text))),
        _ => Ok(output),
    }
}

fn describe(block: ContentBlock, images: &mut Vec<Image>) -> String {
    match block {
        ContentBlock::Text(content) => content.text,
        ContentBlock::Image(content) => binary("image", &content.data, images),
        ContentBlock::Audio(_) => "[audio, left out]".into(),
        ContentBlock::ResourceLink(link) => {
            let about = link.description.unwrap_or(link.name);
            format!("[link to {}: {about}]", link.uri)
        }
        ContentBlock::Resource(embedded) => match embedded.resource {
            ResourceContents::TextResourceContents { uri, text, .. } => format!("[{uri}]\n{text}"),
            ResourceContents::BlobResourceContents { uri, blob, .. } => binary(&uri, &blob, images),
            _ => "[a resource of an unknown kind, left out]".into(),
        },
        _ => "[content of an unknown kind, left out]".into(),
    }
}

/// Goes by the bytes and not by the declared type: a provider refuses the whole request over one
/// mislabelled image.
fn binary(label: &str, base64: &str, images: &mut Vec<Image>) -> String {
    let bytes = BASE64_STANDARD.decode(base64).unwrap_or_default();
    match infer::get(&bytes).map(|kind| kind.mime_type()).filter(|it| Image::TYPES.contains(it)) {
        None => format!("[{label}, left out: not PNG, JPEG, GIF or WebP]"),
        Some(_) if images.len() == MAX_IMAGES => format!("[{label}, left out: too many images]"),
        Some(mime_type) => {
            images.push(Image::new(mime_type, bytes));
            format!("[{label}: {mime_type}]")
        }
    }
}
