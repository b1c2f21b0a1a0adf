//! Who gets in, and with what.
//!
//! The shared token opens everything. A device token is a lesser and revocable stand-in for it,
//! which is why a device on another machine has to be approved before it gets one.

use cheliped_protocol::wire::{
    ConnectParams, DetailCode, DeviceInfo, DeviceProof, Error, ErrorCode, ErrorDetails, Event,
    Grant, Scope, Token,
};
use tokio::time::Instant;

use super::Server;
use super::device::{sha256_hex, verify};
use super::peer::Peer;
use super::proxy::{Vouched, common};
use crate::devices::{Device, Identity, MAX_PENDING, PendingDevice};
use crate::error::{store_failed, to_wire};
use crate::methods::DeviceMethods;

/// A device's older tokens stay good, since it may be connected from several places.
const TOKENS_PER_DEVICE: usize = 8;

pub(super) async fn authenticate(
    server: &Server,
    peer: &Peer,
    params: &ConnectParams,
    nonce: &str,
) -> Result<Grant, Error> {
    if !peer.origin_is_allowed(&server.config.allowed_origins) {
        let why = "this page's origin is not allowed; add it to gateway.controlUi.allowedOrigins";
        return Err(Error::invalid(why).because(DetailCode::OriginNotAllowed));
    }
    if params.role.as_ref().is_some_and(|role| role != "operator") {
        return Err(Error::invalid("the only role is \"operator\""));
    }
    let pairing = &*server.gateway.process.devices;
    let mut paired = None;
    if let Some(proof) = &params.device {
        verify(params, proof, nonce, pairing.clock.now())?;
        paired = pairing.devices.paired.get(&proof.id).await.map_err(store_failed)?;
    }
    if let Some(vouched) = &peer.vouched {
        let mut scopes = device_scopes(pairing, peer, vouched, params, paired.as_ref()).await?;
        scopes.extend(vouched.identity_scopes.iter().cloned());
        return Ok(Grant::new("operator", vouched.capped(&common(&scopes, &scopes))));
    }
    if !server.config.takes_secrets_from(peer) {
        let why = "unauthorized: the trusted proxy does not vouch for this connection";
        return Err(Error::invalid(why).retryable(false));
    }
    let device_token = check_secret(server, peer, params, paired.as_ref())?;

    let grant = Grant::new("operator", params.scopes.clone());
    let Some(proof) = &params.device else { return Ok(grant) };
    let is_approved = paired.is_some_and(|it| {
        params.scopes.iter().all(|scope| scope.is_within(&it.approval.device.scopes()))
    });
    if !is_approved {
        let device = Identity::from(describe(params, proof, peer));
        if !peer.is_local || device_token.is_some() {
            return Err(ask_for_approval(pairing, device).await.unwrap_or_else(|error| error));
        }
        pairing.devices.approve(&device, pairing.clock.now()).await.map_err(to_wire)?;
    }
    Ok(grant.device_token(match device_token {
        Some(token) => token,
        None => issue_token(pairing, &proof.id).await?,
    }))
}

/// Returns the scopes that the device of a proxy's user has. It gets no token, which would be a way
/// around the proxy.
async fn device_scopes(
    pairing: &DeviceMethods,
    peer: &Peer,
    vouched: &Vouched,
    params: &ConnectParams,
    paired: Option<&Device>,
) -> Result<Vec<Scope>, Error> {
    let Some(proof) = &params.device else { return Ok(Vec::new()) };
    let asked = vouched.capped(&params.scopes);
    let mut approved = paired.map(|it| it.approval.device.scopes()).unwrap_or_default();
    let identity = |scopes: &[Scope]| {
        let mut info = describe(params, proof, peer);
        info.scopes = scopes.to_vec();
        Identity::from(info)
    };
    let automatic = common(&asked, &vouched.device_scopes);
    if !automatic.iter().all(|scope| scope.is_within(&approved)) {
        pairing
            .devices
            .approve(&identity(&automatic), pairing.clock.now())
            .await
            .map_err(to_wire)?;
        approved.extend(automatic.iter().cloned());
    }
    let has =
        |scope: &Scope| scope.is_within(&approved) || scope.is_within(&vouched.identity_scopes);
    if automatic.is_empty() && !asked.iter().all(has) {
        return Err(ask_for_approval(pairing, identity(&asked))
            .await
            .unwrap_or_else(|error| error));
    }
    Ok(common(&asked, &approved))
}

/// Accepts the shared token, or else the device's own, which it then returns. The guess and its
/// count are under one lock, so that many connections at once get no more guesses than one.
fn check_secret(
    server: &Server,
    peer: &Peer,
    params: &ConnectParams,
    paired: Option<&Device>,
) -> Result<Option<Token>, Error> {
    let mut throttle = server.throttle.lock();
    let now = Instant::now();
    if let Some(left) = throttle.lockout(peer, now) {
        let error = Error::invalid("too many failed logins from this address; try again later")
            .because(DetailCode::RateLimited);
        return Err(error.retryable(true).retry_after_ms(u64::try_from(left.as_millis()).ok()));
    }
    let auth = &params.auth;
    let [token, password, device_token] = [&auth.token, &auth.password, &auth.device_token]
        .map(|it| it.as_ref().filter(|it| !it.expose().is_empty()));
    if token.into_iter().chain(password).any(|token| server.config.is_token(token.expose())) {
        return Ok(None);
    }
    let is_issued = |token: &&Token| {
        paired.is_some_and(|device| device.token_hashes.contains(&sha256_hex(token.expose())))
    };
    if let Some(own) = device_token.into_iter().chain(token).find(is_issued) {
        return Ok(Some(own.clone()));
    }

    let missing = "unauthorized: no token was sent; it is gateway.auth.token";
    let error = match (token.or(password), device_token) {
        (None, None) if params.device.is_some() => {
            return Err(Error::invalid(missing).because(DetailCode::TokenMissing));
        }
        (None, None) => {
            return Err(Error::new(ErrorCode::NotPaired, missing)
                .because(DetailCode::DeviceIdentityRequired));
        }
        (_, Some(_)) => Error::invalid("unauthorized: the device token is wrong or revoked")
            .because(DetailCode::DeviceTokenMismatch),
        (Some(_), None) => Error::invalid("unauthorized: the token is not gateway.auth.token")
            .because(DetailCode::TokenMismatch),
    };
    throttle.failed(peer, now);
    Err(error)
}

fn describe(params: &ConnectParams, proof: &DeviceProof, peer: &Peer) -> DeviceInfo {
    let client = &params.client;
    DeviceInfo::new(
        &proof.id,
        &proof.public_key,
        &client.id,
        &client.mode,
        &client.platform,
        "operator",
        params.scopes.clone(),
    )
    .display_name(client.display_name.clone())
    .remote_ip(peer.ip.map(|ip| ip.to_string()))
}

/// Files a pairing request, and returns the refusal that tells the device so.
async fn ask_for_approval(pairing: &DeviceMethods, device: Identity) -> Result<Error, Error> {
    let pending = &pairing.devices.pending;
    let is_full = pending.list("", MAX_PENDING).await.map_err(store_failed)?.len() >= MAX_PENDING;
    let new = PendingDevice {
        request_id: uuid::Uuid::new_v4().to_string(),
        ts: pairing.clock.now(),
        device,
    };
    let file = |stored: &mut Option<PendingDevice>| match stored {
        // Other scopes make another request, so that an operator approves only what they saw.
        Some(old) if old.device.scopes() == new.device.scopes() => Ok(old.request_id.clone()),
        None if is_full => Err(Error::try_again("too many devices wait for approval")),
        _ => Ok(stored.insert(new.clone()).request_id.clone()),
    };
    let id = pending.update(&new.device.device_id, file).await.map_err(store_failed)??;
    if id == new.request_id {
        pairing.hub.publish(Event::PairingRequested(new.into()), &[]);
    }
    let why =
        format!("pairing required: an operator must approve request {id} with device.pair.approve");
    Ok(Error::new(ErrorCode::NotPaired, why)
        .with(ErrorDetails::new().code(DetailCode::PairingRequired).request_id(id)))
}

async fn issue_token(pairing: &DeviceMethods, device_id: &str) -> Result<Token, Error> {
    let token = format!("{}{}", uuid::Uuid::new_v4().simple(), uuid::Uuid::new_v4().simple());
    let add = |stored: &mut Option<Device>| {
        let hashes = &mut stored
            .as_mut()
            .ok_or_else(|| Error::try_again("the device was removed just now"))?
            .token_hashes;
        hashes.insert(0, sha256_hex(&token));
        hashes.truncate(TOKENS_PER_DEVICE);
        Ok(Token::new(&token))
    };
    pairing.devices.paired.update(device_id, add).await.map_err(store_failed)?
}
