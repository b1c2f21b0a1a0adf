//! From a new socket to a client that has logged in, or to a refusal.

use std::sync::Arc;
use std::time::Duration;

use cheliped_admission::Requester;
use cheliped_agents::UploadLimits;
use cheliped_protocol::wire::{
    self, AttachmentPolicy, Challenge, ConnectParams, DetailCode, Error, ErrorCode, ErrorDetails,
    Event, EventFrame, Features, Grant, HelloOk, Method, Policy, Presence, Scope, ServerInfo,
    SessionDefaults, Snapshot, StateVersion,
};
use futures::SinkExt;
use tokio_tungstenite::tungstenite::protocol::frame::coding::CloseCode;
use tokio_util::sync::CancellationToken;

use super::connection::{Client, TICK};
use super::dispatch::{self, Request};
use super::mailbox::{MAX_BUFFERED_BYTES, Mailbox};
use super::order::Order;
use super::peer::Peer;
use super::socket::{self, Close, MAX_FRAME_BYTES, Socket};
use super::{Server, auth};
use crate::VERSION;
use crate::caller::{Caller, TextMode};
use crate::error::to_wire;
use crate::methods::read_params;
use cheliped_app::Share;

pub(super) const TIMEOUT: Duration = Duration::from_secs(15);

pub(super) async fn run(
    server: &Server,
    peer: &Peer,
    socket: &mut Socket,
) -> Result<Client, Close> {
    let limited = tokio::time::timeout(TIMEOUT, exchange(server, peer, socket));
    let result =
        server.gateway.process.closing.run_until_cancelled(limited).await.ok_or(Close::RESTART)?;
    result.map_err(|_| Close(CloseCode::Normal, "no handshake within 15 seconds"))?
}

async fn exchange(server: &Server, peer: &Peer, socket: &mut Socket) -> Result<Client, Close> {
    let nonce = uuid::Uuid::new_v4().to_string();
    let challenge = Event::Challenge(Challenge::new(&nonce, server.clock.now()));
    send(socket, dispatch::json(&EventFrame::new(challenge, None))).await?;

    let text = socket::receive(socket).await?;
    let (id, result) = match Request::parse(&text) {
        Ok(request) => {
            let share = socket.get_ref().share();
            (request.id.clone(), admit(server, peer, request, &nonce, share).await)
        }
        Err(bad) if bad.is_json => (bad.id, Err(bad.error)),
        Err(_) => return Err(Close(CloseCode::Normal, "the first frame is not JSON")),
    };
    match result {
        Ok((client, hello)) => {
            socket.get_mut().trust();
            // Through the mailbox, which has no subscription yet, so that it comes before any
            // event.
            client.mailbox.respond(&id, Ok(hello));
            Ok(client)
        }
        Err(error) => {
            tracing::info!(ip = ?peer.ip, %error, "refused a connection");
            let close = match (error.code, error.details.as_ref().and_then(|details| details.code))
            {
                (_, Some(DetailCode::ProtocolMismatch)) => {
                    Close(CloseCode::Protocol, "protocol mismatch")
                }
                (_, Some(DetailCode::PairingRequired)) => {
                    Close(CloseCode::Policy, "pairing required")
                }
                (ErrorCode::Unavailable, _) => Close(CloseCode::Again, "try again later"),
                (_, Some(code)) => Close(CloseCode::Policy, code.as_str()),
                (_, None) => Close(CloseCode::Policy, "invalid handshake"),
            };
            send(socket, dispatch::response::<()>(&id, Err(error))).await?;
            Err(close)
        }
    }
}

async fn send(socket: &mut Socket, frame: String) -> Result<(), Close> {
    socket.send(frame.into()).await.map_err(|_| Close::GONE)
}

async fn admit(
    server: &Server,
    peer: &Peer,
    request: Request,
    nonce: &str,
    share: Arc<Share>,
) -> Result<(Client, HelloOk), Error> {
    if request.method != ConnectParams::NAME {
        return Err(Error::invalid("the first request must be connect"));
    }
    let params: ConnectParams = read_params(request.params()).map_err(to_wire)?;
    let min = params.min_protocol;
    let max = params.max_protocol;
    if !(min..=max).contains(&wire::VERSION) {
        let details =
            ErrorDetails::new().code(DetailCode::ProtocolMismatch).expected_protocol(wire::VERSION);
        let why = format!(
            "protocol mismatch: the client speaks {min}..{max}, and the gateway {0}..{0}",
            wire::VERSION
        );
        return Err(Error::invalid(why)
            .retryable(false)
            .with(details.client_min_protocol(min).client_max_protocol(max)));
    }
    let grant = auth::authenticate(server, peer, &params, nonce).await?;

    let connection = uuid::Uuid::new_v4().to_string();
    let presence = presence(server, peer, &params, &connection, &grant);
    let requester = Requester::of(cheliped_types::Principal::Operator)
        .admin(Scope::ADMIN.is_within(&grant.scopes))
        .device(params.device.map(|proof| proof.id));
    let caller = Arc::new(Caller {
        scopes: grant.scopes.clone(),
        requester: requester.connection(connection.clone()),
        text: TextMode::Chat,
        is_backend: params.client.mode == "backend",
        is_webchat: params.client.mode == "webchat",
        gone: CancellationToken::new(),
        closing: server.gateway.process.closing.clone(),
    });
    let mailbox = Arc::new(Mailbox::new(caller.clone(), &params.caps, share));
    let limits = server.limits.for_connection();
    let client = Client {
        caller,
        mailbox,
        order: Order::default(),
        following: Default::default(),
        presence,
        limits,
    };
    Ok((client, hello(server, connection, grant)))
}

fn presence(
    server: &Server,
    peer: &Peer,
    params: &ConnectParams,
    connection: &str,
    grant: &Grant,
) -> Presence {
    let (client, now) = (&params.client, server.clock.now());
    let [name, mode, version, platform] = [
        client.display_name.as_ref().unwrap_or(&client.id),
        &client.mode,
        &client.version,
        &client.platform,
    ]
    .map(|it| cheliped_types::text::preview(it, 80));
    Presence::new(connection, name, mode, version, platform, grant.scopes.clone(), now, now)
        .ip(peer.ip.map(|ip| ip.to_string()))
        .device_id(params.device.as_ref().map(|proof| proof.id.clone()))
}

fn hello(server: &Server, connection: String, grant: Grant) -> HelloOk {
    let api = server.gateway.process.api();
    let settings = server.gateway.process.agents.services().settings.clone();
    let methods: Vec<_> =
        api.methods.names().chain(dispatch::OF_CONNECTIONS).map(str::to_owned).collect();
    let events: Vec<_> = Event::NAMES.iter().map(|&name| name.to_owned()).collect();
    let agent = settings.roster.first();
    let defaults = SessionDefaults::new(
        agent.as_str(),
        "main",
        settings.config.session.main_key(agent).wire_name(),
    );
    let limits = UploadLimits::of(&settings.config);
    let mut attachments = AttachmentPolicy::new(limits.max_bytes, limits.max_image_bytes);
    // What fits in a frame as base64, with room for the rest of the request.
    attachments.max_bytes = attachments.max_bytes.min((MAX_FRAME_BYTES - (256 << 10)) / 4 * 3);
    attachments.max_image_bytes = attachments.max_image_bytes.min(attachments.max_bytes);
    HelloOk::new(
        wire::VERSION,
        ServerInfo::new(VERSION, connection),
        Features::new(methods, events),
        Snapshot::new(
            [],
            api.system.liveness(),
            StateVersion::default(),
            server.uptime_ms(),
            defaults,
        ),
        grant,
        Policy::new(MAX_FRAME_BYTES, MAX_BUFFERED_BYTES, TICK.as_secs() * 1000, attachments),
    )
}
