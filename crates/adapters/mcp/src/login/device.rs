//! The device grant (RFC 8628): the user enters a code, on any machine.

use std::time::Duration;

use futures::future::BoxFuture;
use oauth2::{
    AsyncHttpClient, DeviceAuthorizationUrl, HttpRequest, HttpResponse, Scope,
    StandardDeviceAuthorizationResponse,
};
use serde_json::{Map, Value};
use tokio::time::sleep;

use super::authority::Authority;
use super::client::{Client, Grant};
use super::request::Web;
use super::{Flow, LIFETIME, LoginError};
use crate::OAuthConfig;

const GRANT_TYPE: &str = "urn:ietf:params:oauth:grant-type:device_code";
const MAX_INTERVAL: Duration = Duration::from_secs(60);

/// Begins a device login. Returns `None` if the authority does not offer that grant.
pub(super) async fn begin(
    web: &Web,
    authority: &Authority,
    config: &OAuthConfig,
) -> Result<Option<Flow>, LoginError> {
    let Some(endpoint) = &authority.metadata.device_authorization_endpoint else { return Ok(None) };
    let endpoint = DeviceAuthorizationUrl::from_url(web.checked(endpoint)?);
    let client = match Client::configured(authority, config) {
        Some(client) => client,
        None => Client::register(web, authority, GRANT_TYPE, None).await?,
    };
    let oauth = client.oauth(web)?.set_device_authorization_url(endpoint);
    let scope = authority.scope.clone().map(Scope::new);
    let mut request = oauth.exchange_device_code().add_scopes(scope);
    for (name, value) in client.extra_params() {
        request = request.add_extra_param(name, value);
    }
    let http = BoundedTiming(web.clone());
    let codes: StandardDeviceAuthorizationResponse = request.request_async(&http).await?;

    let complete = codes.verification_uri_complete().map(|page| page.secret().as_str());
    let page = web.checked(complete.unwrap_or(codes.verification_uri().as_str()))?;
    Ok(Some(Flow {
        instructions: format!(
            "Ask the user to open {page} and enter the code {} there. Then check the login.",
            codes.user_code().secret()
        ),
        lag: codes.interval().min(Duration::from_secs(10)) + Duration::from_secs(2),
        grant: Box::pin(poll(web.clone(), client, codes)),
    }))
}

/// Polls until the user has answered. A request that fails is repeated after a longer pause.
async fn poll(
    web: Web,
    client: Client,
    codes: StandardDeviceAuthorizationResponse,
) -> Result<Grant, LoginError> {
    let oauth = client.oauth(&web)?;
    let mut request = oauth
        .exchange_device_access_token(&codes)
        .set_max_backoff_interval(MAX_INTERVAL)
        // The wall clock may jump, so this one stands still and the caller bounds the time.
        .set_time_fn(Default::default);
    for (name, value) in client.extra_params() {
        request = request.add_extra_param(name, value);
    }
    sleep(codes.interval()).await;
    Ok(client.grant(&request.request_async(&web, sleep, None).await?))
}

/// The client for the device authorization endpoint, whose answer sets the pace of the polls.
///
/// `oauth2` would obey any `interval`, even 0, and requires an `expires_in`, so both are rewritten.
struct BoundedTiming(Web);

impl<'c> AsyncHttpClient<'c> for BoundedTiming {
    type Error = LoginError;
    type Future = BoxFuture<'c, Result<HttpResponse, LoginError>>;

    fn call(&'c self, request: HttpRequest) -> Self::Future {
        Box::pin(async move {
            let mut response = self.0.call(request).await?;
            if let Ok(mut fields) = serde_json::from_slice::<Map<String, Value>>(response.body()) {
                if let Some(seconds) = fields.get("interval").and_then(Value::as_u64) {
                    fields
                        .insert("interval".into(), seconds.clamp(1, MAX_INTERVAL.as_secs()).into());
                }
                fields.insert("expires_in".into(), LIFETIME.as_secs().into());
                *response.body_mut() = Value::Object(fields).to_string().into_bytes();
            }
            Ok(response)
        })
    }
}
