//! The device grant (RFC 8628): the user enters a code, on any machine.

use std::time::Duration;

use cheliped_types::Token;
use serde::Deserialize;

use super::authority::Authority;
use super::client::{Client, Grant};
use super::request::Web;
use super::{Flow, LoginError};
use crate::OAuthConfig;

const GRANT_TYPE: &str = "urn:ietf:params:oauth:grant-type:device_code";

#[derive(Deserialize)]
struct Codes {
    device_code: Token,
    user_code: String,
    #[serde(alias = "verification_url")]
    verification_uri: String,
    verification_uri_complete: Option<String>,
    interval: Option<u64>,
}

/// `None` if the authority does not offer it.
pub(super) async fn begin(
    web: &Web,
    authority: &Authority,
    oauth: &OAuthConfig,
) -> Result<Option<Flow>, LoginError> {
    let Some(endpoint) = &authority.metadata.device_authorization_endpoint else { return Ok(None) };
    let client = match Client::configured(authority, oauth) {
        Some(client) => client,
        None => Client::register(web, authority, GRANT_TYPE, None).await?,
    };
    let scope = authority.scope.as_deref().map(|scope| ("scope", scope));
    let codes: Codes = client.post(web, endpoint, scope.as_slice()).await?;
    let page = web.checked(&codes.verification_uri_complete.unwrap_or(codes.verification_uri))?;
    let interval = Duration::from_secs(codes.interval.unwrap_or(5).clamp(1, 60));
    Ok(Some(Flow {
        instructions: format!(
            "Ask the user to open {page} and enter the code {} there. Then check the login.",
            codes.user_code
        ),
        lag: interval.min(Duration::from_secs(10)) + Duration::from_secs(2),
        grant: Box::pin(poll(web.clone(), client, codes.device_code, interval)),
    }))
}

async fn poll(
    web: Web,
    client: Client,
    code: Token,
    mut interval: Duration,
) -> Result<Grant, LoginError> {
    let form = [("grant_type", GRANT_TYPE), ("device_code", code.expose())];
    loop {
        tokio::time::sleep(interval).await;
        match client.redeem(&web, &form).await {
            Err(LoginError::Refused(why)) if why == "authorization_pending" => {}
            Err(LoginError::Refused(why)) if why == "slow_down" => {
                interval += Duration::from_secs(5)
            }
            // One lost request should not cost the user their login.
            Err(LoginError::Failed(_)) => interval *= 2,
            outcome => return outcome,
        }
    }
}
