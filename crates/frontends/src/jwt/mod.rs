//! Names a tenant's user by a JSON Web Token.

mod key;
mod key_set;

use std::sync::Arc;

use async_trait::async_trait;
use axum::http::header::AUTHORIZATION;
use axum::http::request::Parts;
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use cheliped_types::Token;
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Map, Value};

use self::key::{Algorithm, Key};
use self::key_set::KeySet;
use crate::{Caller, Login, Refusal};

/// How far the issuer's clock may be from ours, in seconds.
const LEEWAY: f64 = 30.0;
const MIN_SECRET_BYTES: usize = 32;

/// Which tokens a [`Jwt`] takes. It needs one of `secret`, `public_key` and `jwks_url`.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
#[non_exhaustive]
pub struct JwtConfig {
    /// A shared secret of at least 32 bytes, for HS256.
    pub secret: Option<Token>,
    /// A public key in PEM, for RS256, ES256 or EdDSA.
    pub public_key: Option<String>,
    /// The address of the issuer's keys: HTTPS, or HTTP on loopback.
    pub jwks_url: Option<String>,
    /// What `iss` has to be. By default it is not checked.
    pub issuer: Option<String>,
    /// What `aud` has to include. Without it, a token that has an audience is refused.
    pub audience: Option<String>,
    /// The claim that names the user. Defaults to `sub`.
    pub user_claim: Option<String>,
    /// The claim that names the user's tenant. Without it, all belong to the tenant `default`.
    pub tenant_claim: Option<String>,
    /// If true, users [decide on their own approvals](Caller::may_approve). Defaults to false.
    pub may_approve: bool,
}

/// Why a [`JwtConfig`] cannot be used.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct InvalidJwtConfig(&'static str);

/// A [`Login`] by the header `Authorization: Bearer <JSON Web Token>`. A token has to expire, and
/// its key decides on its algorithm.
#[derive(Debug)]
pub struct Jwt {
    config: JwtConfig,
    keys: Keys,
}

#[derive(Debug)]
enum Keys {
    One(Key),
    Set(Arc<KeySet>),
}

#[derive(Deserialize)]
struct Header {
    alg: Algorithm,
    kid: Option<String>,
    crit: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct Claims {
    exp: Option<f64>,
    nbf: Option<f64>,
    aud: Option<Audience>,
    #[serde(flatten)]
    others: Map<String, Value>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Audience {
    One(String),
    Several(Vec<String>),
}

fn decode<T: DeserializeOwned>(part: &str) -> Option<T> {
    serde_json::from_slice(&URL_SAFE_NO_PAD.decode(part).ok()?).ok()
}

/// The signed text and the signature of the request's token, if that has the form of a JWT.
fn token_of(request: &Parts) -> Option<(&str, &str)> {
    let (scheme, token) =
        request.headers.get(AUTHORIZATION)?.to_str().ok()?.trim().split_once(' ')?;
    let (signed, signature) = token.trim_start().rsplit_once('.')?;
    decode::<Map<String, Value>>(signed.split_once('.')?.0)?;
    scheme.eq_ignore_ascii_case("bearer").then_some((signed, signature))
}

impl Jwt {
    /// Takes the tokens that `config` describes. No key is fetched until a token comes.
    ///
    /// # Errors
    ///
    /// Fails unless `config` has exactly one usable source of keys.
    pub fn new(config: JwtConfig) -> Result<Self, InvalidJwtConfig> {
        let keys = match (&config.secret, &config.public_key, &config.jwks_url) {
            (Some(secret), None, None) if secret.expose().len() >= MIN_SECRET_BYTES => {
                Ok(Keys::One(Key::Secret(secret.clone())))
            }
            (Some(_), None, None) => Err("secret needs at least 32 bytes"),
            (None, Some(pem), None) => Key::from_pem(pem)
                .map(Keys::One)
                .ok_or("publicKey is no RSA, P-256 or Ed25519 key in PEM"),
            // Such an issuer signs for other services too.
            (None, None, Some(_)) if config.audience.is_none() && config.issuer.is_none() => {
                Err("jwksUrl needs audience or issuer")
            }
            (None, None, Some(url)) => KeySet::at(url)
                .map(|it| Keys::Set(it.into()))
                .ok_or("jwksUrl must be HTTPS, or HTTP on loopback"),
            _ => Err("give one of secret, publicKey and jwksUrl"),
        };
        Ok(Self { keys: keys.map_err(InvalidJwtConfig)?, config })
    }

    /// Says whether `request` brings a JSON Web Token, good or bad, and not some other secret.
    pub fn is_brought_by(request: &Parts) -> bool {
        token_of(request).is_some()
    }

    fn name(&self, claims: &Claims) -> Result<Caller, &'static str> {
        let config = &self.config;
        let now = jiff::Timestamp::now().as_second() as f64;
        let claim = |name: &str| match claims.others.get(name)? {
            Value::String(text) => Some(text.clone()),
            other => other.as_u64().map(|number| number.to_string()),
        };
        let is_for_us = match (&claims.aud, &config.audience) {
            (None, None) => true,
            (Some(Audience::One(theirs)), Some(ours)) => theirs == ours,
            (Some(Audience::Several(theirs)), Some(ours)) => theirs.contains(ours),
            _ => false,
        };
        if claims.exp.ok_or("it never expires")? + LEEWAY <= now {
            Err("it has expired")
        } else if claims.nbf.is_some_and(|start| start - LEEWAY > now) {
            Err("it is not valid yet")
        } else if config.issuer.is_some() && claim("iss") != config.issuer {
            Err("it is from another issuer")
        } else if !is_for_us {
            Err("it is for another audience")
        } else {
            let user =
                claim(config.user_claim.as_deref().unwrap_or("sub")).ok_or("it names no user")?;
            let tenant = config.tenant_claim.as_deref().map_or(Some("default".into()), claim);
            Ok(Caller::user(&tenant.ok_or("it names no tenant")?, &user)
                .may_approve(config.may_approve))
        }
    }
}

#[async_trait]
impl Login for Jwt {
    async fn caller(&self, request: &Parts) -> Result<Caller, Refusal> {
        let refuse = |why: &str| Refusal::unauthorized(format!("The token is refused: {why}."));
        let (signed, signature) =
            token_of(request).ok_or_else(|| refuse("it is no JSON Web Token"))?;
        let (header, claims) = signed.split_once('.').unwrap_or_default();
        let header = decode::<Header>(header).filter(|header| header.crit.is_none());
        let header =
            header.ok_or_else(|| refuse("it is not signed by HS256, RS256, ES256 or EdDSA"))?;
        let keys = match &self.keys {
            Keys::One(key) => vec![key.clone()],
            Keys::Set(set) => set.keys(header.kid.as_deref()).await?,
        };
        let signature = URL_SAFE_NO_PAD.decode(signature).unwrap_or_default();
        if !keys.iter().any(|key| key.verifies(header.alg, signed.as_bytes(), &signature)) {
            return Err(refuse("its signature is wrong"));
        }
        self.name(&decode(claims).ok_or_else(|| refuse("its claims cannot be read"))?)
            .map_err(refuse)
    }
}
