//! Finds the authorization server of an MCP server (RFC 9728 and RFC 8414).

use reqwest::{Method, Url};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::LoginError;
use super::request::{Web, json};
use crate::OAuthConfig;

const OFFLINE: &str = "offline_access";

/// Where to log in, and what to ask for.
pub(super) struct Authority {
    pub(super) metadata: Metadata,
    pub(super) resource: String,
    pub(super) scope: Option<String>,
}

#[derive(Deserialize)]
pub(super) struct Metadata {
    pub(super) issuer: String,
    pub(super) token_endpoint: String,
    pub(super) authorization_endpoint: Option<String>,
    pub(super) device_authorization_endpoint: Option<String>,
    pub(super) registration_endpoint: Option<String>,
    #[serde(default)]
    pub(super) code_challenge_methods_supported: Vec<String>,
    #[serde(default)]
    pub(super) token_endpoint_auth_methods_supported: Vec<String>,
    #[serde(default)]
    pub(super) client_id_metadata_document_supported: bool,
    #[serde(default)]
    pub(super) authorization_response_iss_parameter_supported: bool,
    #[serde(default)]
    scopes_supported: Vec<String>,
}

#[derive(Deserialize)]
struct Resource {
    resource: String,
    #[serde(default)]
    authorization_servers: Vec<String>,
    #[serde(default)]
    scopes_supported: Vec<String>,
}

impl Authority {
    /// `challenge` is the server's last `WWW-Authenticate` header, or empty.
    pub(super) async fn discover(
        web: &Web,
        challenge: &str,
        oauth: &OAuthConfig,
    ) -> Result<Self, LoginError> {
        let resource = resource(web, challenge).await?;
        // Servers from before resource metadata are their own authority.
        let issuer = resource.authorization_servers.first().cloned();
        let metadata = metadata(web, &issuer.unwrap_or_else(|| split(&web.server).0)).await?;
        let scope = (oauth.scope.clone())
            .or_else(|| parameter(challenge, "scope").map(Into::into))
            .unwrap_or_else(|| resource.scopes_supported.join(" "));
        // Some authorities issue a refresh token only for this scope, which servers do not name.
        let lacks_offline = oauth.scope.is_none()
            && metadata.scopes_supported.iter().any(|it| it == OFFLINE)
            && scope.split(' ').all(|it| it != OFFLINE);
        let scope = Some(scope).filter(|scope| !scope.is_empty());
        let scope = scope.map(|it| if lacks_offline { format!("{it} {OFFLINE}") } else { it });
        Ok(Self { metadata, resource: resource.resource, scope })
    }
}

async fn resource(web: &Web, challenge: &str) -> Result<Resource, LoginError> {
    let (origin, path) = split(&web.server);
    let well_known = format!("{origin}/.well-known/oauth-protected-resource");
    let named = parameter(challenge, "resource_metadata").map(String::from);
    let places = named.into_iter().chain([format!("{well_known}{path}"), well_known]);
    let Ok(found) = first::<Resource>(web, places.collect()).await else {
        let resource = format!("{origin}{path}");
        return Ok(Resource { resource, authorization_servers: vec![], scopes_supported: vec![] });
    };
    // Otherwise a server could have us fetch it a token that is meant for another.
    let covers_server = Url::parse(&found.resource).is_ok_and(|url| {
        let (its_origin, its_path) = split(&url);
        its_origin == origin && format!("{path}/").starts_with(&format!("{its_path}/"))
    });
    covers_server
        .then_some(found)
        .ok_or_else(|| LoginError::failed("the server's metadata is for another resource"))
}

async fn metadata(web: &Web, issuer: &str) -> Result<Metadata, LoginError> {
    let (origin, path) = split(&web.checked(issuer)?);
    let places = vec![
        format!("{origin}/.well-known/oauth-authorization-server{path}"),
        format!("{origin}/.well-known/openid-configuration{path}"),
        format!("{origin}{path}/.well-known/openid-configuration"),
    ];
    let metadata: Metadata = first(web, places).await?;
    if metadata.issuer.trim_end_matches('/') != issuer.trim_end_matches('/') {
        return Err(LoginError::failed("the authority's metadata is for another issuer"));
    }
    Ok(metadata)
}

async fn first<T: DeserializeOwned>(web: &Web, mut places: Vec<String>) -> Result<T, LoginError> {
    places.dedup();
    for place in places {
        if let Ok(request) = web.request(Method::GET, &place).await
            && let Ok(document) = json(request).await
        {
            return Ok(document);
        }
    }
    Err(LoginError::failed("cannot find or reach the server's OAuth metadata"))
}

/// The origin, and the path without a last slash.
fn split(url: &Url) -> (String, String) {
    (url.origin().ascii_serialization(), url.path().trim_end_matches('/').into())
}

fn parameter<'a>(challenge: &'a str, name: &str) -> Option<&'a str> {
    let after = |gap| challenge.split_once(&format!("{gap}{name}="));
    let (_, value) = after(' ').or_else(|| after(','))?;
    match value.strip_prefix('"') {
        Some(quoted) => quoted.split('"').next(),
        None => value.split([',', ' ']).next(),
    }
}
