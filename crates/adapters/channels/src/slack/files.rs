//! Files to and from Slack.

use std::time::Duration;

use bytes::Bytes;
use cheliped_delivery::{InboundError, IncomingFile, OutgoingFile, SendError};
use reqwest::header::{CONTENT_TYPE, LOCATION};
use reqwest::{Method, Url};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::json;

use super::api::{Api, ApiError};
use crate::transport::{self, Fault, not_fetched};

const TIMEOUT: Duration = Duration::from_secs(300);
const MAX_REDIRECTS: usize = 3;

#[derive(Deserialize)]
struct Slot {
    upload_url: String,
    file_id: String,
}

impl Api {
    /// Shares `file` in `channel`. Returns the file's id, since Slack does not tell its message's.
    pub(super) async fn upload(
        &self,
        file: &OutgoingFile,
        channel: &str,
        thread: Option<&str>,
    ) -> Result<String, ApiError> {
        let id = self.stage(file).await.map_err(ApiError::harmless)?;
        let files = json!([{ "id": id, "title": file.name }]).to_string();
        let mut arguments = vec![("files", files.as_str()), ("channel_id", channel)];
        arguments.extend(thread.map(|thread| ("thread_ts", thread)));
        let caption =
            file.caption.as_ref().map(|(text, markup)| super::text::mrkdwn(text, *markup));
        arguments.extend(caption.as_deref().map(|caption| ("initial_comment", caption)));
        self.call::<IgnoredAny>("files.completeUploadExternal", &arguments).await?;
        Ok(id)
    }

    /// Gives Slack the bytes, which nobody sees yet.
    async fn stage(&self, file: &OutgoingFile) -> Result<String, ApiError> {
        let about = [("filename", file.name.as_str()), ("length", &file.bytes.len().to_string())];
        let slot: Slot = self.call("files.getUploadURLExternal", &about).await?;
        // The address is its own credential.
        let request = self.request(Method::POST, &slot.upload_url).await?;
        let request = request.header(CONTENT_TYPE, "application/octet-stream").timeout(TIMEOUT);
        match request.body(file.bytes.clone()).send().await?.status() {
            status if status.is_success() => Ok(slot.file_id),
            status => Err(SendError::Retryable(format!("the upload ended with {status}")).into()),
        }
    }

    pub(super) async fn download(
        &self,
        file: &IncomingFile,
        max_bytes: usize,
    ) -> Result<Bytes, InboundError> {
        let mut next = Url::parse(&file.locator).ok();
        for _ in 0..=MAX_REDIRECTS {
            let url = next.filter(|url| self.is_slack(url));
            let url = url.ok_or_else(|| not_fetched("it is not on one of Slack's hosts"))?;
            let request = self.request(Method::GET, url.as_str()).await.map_err(not_fetched)?;
            let request = request.bearer_auth(self.bot.expose()).timeout(TIMEOUT);
            let response = request.send().await.map_err(Fault::from).map_err(not_fetched)?;
            let header = |name| response.headers().get(name)?.to_str().ok();
            let is_page = |mime: Option<&str>| mime.is_some_and(|it| it.starts_with("text/html"));
            match response.status() {
                status if status.is_redirection() => {
                    next = header(LOCATION).and_then(|location| url.join(location).ok());
                }
                status if !status.is_success() => return Err(not_fetched(status)),
                _ if is_page(header(CONTENT_TYPE)) && !is_page(file.mime_type.as_deref()) => {
                    return Err(not_fetched(
                        "Slack sent its sign-in page; the app needs files:read",
                    ));
                }
                _ => {
                    let body = transport::read(response, max_bytes).await.map_err(not_fetched)?;
                    return body.ok_or_else(|| {
                        not_fetched(format_args!("it has more than {max_bytes} bytes"))
                    });
                }
            }
        }
        Err(not_fetched("there are too many redirects"))
    }

    fn is_slack(&self, url: &Url) -> bool {
        (url.scheme() == "https" && url.domain().is_some_and(|host| host.ends_with(".slack.com")))
            || Url::parse(&self.root).is_ok_and(|root| root.origin() == url.origin())
    }
}
