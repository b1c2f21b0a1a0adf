//! `send`, `channels.*` and `outbox.*`.

use std::collections::BTreeMap;

use crate::{Route, Timestamp, is_default};

params_record! {
    /// Parameters of `send`, which puts a message into a chat without a turn.
    pub struct SendParams {
        /// The chat, such as `42`, `telegram:42` or `channel:C1`.
        to: String,
        /// One key is one message.
        idempotency_key: String,
    } optional {
        /// The text, in Markdown.
        message: Option<String>,
        /// A public `https:` address, or a file in the agent's workspace.
        media_url: Option<String>,
        /// More of them.
        media_urls: Vec<String>,
        /// A file's content, in base64.
        buffer: Option<String>,
        /// The name of the file in `buffer`.
        filename: Option<String>,
        /// The file's media type.
        content_type: Option<String>,
        /// Sends sound as a voice message.
        as_voice: bool,
        /// The channel. The default is the one that `to` starts with, else the only one.
        channel: Option<String>,
        /// The account. The default is the channel's first.
        account_id: Option<String>,
        /// The thread or topic.
        thread_id: Option<String>,
        /// The platform's id of a message to answer.
        reply_to_id: Option<String>,
        /// Sends it without a notification.
        silent: bool,
        /// The agent whose workspace has the files.
        agent_id: Option<String>,
        /// A hint that is ignored.
        session_key: Option<String>,
        /// A hint that is ignored.
        gif_playback: bool,
        /// A hint that is ignored.
        force_document: bool,
    }

    /// Parameters of `channels.status`.
    #[derive(Default)]
    pub struct ChannelsStatusParams {} optional {
        /// Only this channel.
        channel: Option<String>,
        /// Ignored: the state is that of the live connections.
        probe: bool,
        /// Ignored.
        timeout_ms: Option<u64>,
    }

    /// Parameters of `channels.pairing.list`.
    #[derive(Default)]
    pub struct PairingListParams {} optional {
        /// Only this channel.
        channel: Option<String>,
        /// Only this account.
        account_id: Option<String>,
    }

    /// Parameters of `channels.pairing.approve`, which lets a sender write to an account directly.
    pub struct PairingApproveParams {
        /// The channel.
        channel: String,
        /// The account.
        account_id: String,
        /// The code that the sender was given.
        request_id: String,
    } optional {
        /// Tells the sender.
        notify: bool,
        /// Ignored: without a configured owner, a channel's first paired sender is its owner.
        bootstrap_command_owner: bool,
    }

    /// Parameters of `channels.pairing.dismiss`.
    pub struct PairingDismissParams {
        /// The channel.
        channel: String,
        /// The account.
        account_id: String,
        /// The code that the sender was given.
        request_id: String,
    }

    /// Parameters of `channels.pairing.revoke`, which takes an approval back.
    pub struct PairingRevokeParams {
        /// The channel.
        channel: String,
        /// The sender.
        sender_id: String,
    } optional {
        /// The account. The default is the channel's first.
        account_id: Option<String>,
    }

    /// Parameters of `outbox.list`.
    #[derive(Default)]
    pub struct OutboxListParams {} optional {
        /// `pending`, `sending`, `sent`, `suppressed`, `failed` or `unknown`. The default is all but
        /// `sent` and `suppressed`.
        state: Option<String>,
        /// The most of each state, oldest first. The default is 100, and the most 1000.
        limit: Option<usize>,
        /// How many of each state to skip.
        offset: usize,
    }

    /// Parameters of `outbox.retry`, which sends again what is not known to have arrived.
    pub struct OutboxRetryParams {
        /// A failed or unknown delivery.
        key: String,
    }
}

schema_record! {
    /// The result of `send`.
    pub struct Sent {
        /// The idempotency key.
        run_id: String,
        /// The channel.
        channel: String,
        /// `sent`, or `suppressed` if there was nothing to say.
        status: String,
    } optional {
        /// The platform's id of the last message.
        message_id: Option<String>,
    }

    /// The result of `channels.status`.
    #[derive(Default)]
    pub struct ChannelsStatus {
        /// The gateway's time.
        ts: Timestamp,
        /// The channels.
        channel_order: Vec<String>,
        /// The channels' names for people.
        channel_labels: BTreeMap<String, String>,
        /// The state of each channel's default account.
        channels: BTreeMap<String, AccountStatus>,
        /// The state of all accounts of each channel.
        channel_accounts: BTreeMap<String, Vec<AccountStatus>>,
        /// The id of each channel's default account.
        channel_default_account_id: BTreeMap<String, String>,
    }

    /// How one account of a channel stands.
    pub struct AccountStatus {
        /// The account's id.
        account_id: String,
        /// Always true.
        enabled: bool = true,
        /// Always true.
        configured: bool = true,
        /// False while the platform refuses its settings.
        running: bool = false,
        /// Whether the account receives and can send.
        connected: bool = false,
    } optional {
        /// Why the account is not connected.
        last_error: Option<String>,
        /// The senders who own the gateway on this account. Only `channels.status` gives them.
        owners: Vec<String>,
    }

    /// The result of `channels.pairing.list`.
    pub struct PairingList {
        /// The accounts that pair.
        accounts: Vec<PairingAccount>,
        /// The strangers who wait.
        requests: Vec<SenderRequest>,
        /// Whether `commands.ownerAllowFrom` has entries.
        command_owner_configured: bool = false,
        /// The bounds on requests.
        limits: PairingLimits,
    }

    /// An account that pairs.
    pub struct PairingAccount {
        /// The account's channel.
        channel: String,
        /// The channel's name for people.
        channel_label: String,
        /// The account's id.
        account_id: String,
        /// Always true.
        notify_supported: bool = true,
    }

    /// A stranger who waits to be let in.
    pub struct SenderRequest {
        /// The code that they were given.
        request_id: String,
        /// The account that they wrote to.
        #[serde(flatten)]
        account: PairingAccount,
        /// The sender's id.
        sender_id: String,
        /// The name that the sender gave.
        sender_label: String,
        /// When the sender first wrote, in ISO 8601.
        created_at: String,
        /// Always equal to `createdAt`.
        last_seen_at: String,
        /// When the code lapses.
        expires_at: String,
    }

    /// The bounds on pairing requests.
    pub struct PairingLimits {
        /// How many an account keeps.
        pending_per_account: usize,
        /// For how long.
        ttl_ms: u64,
    }

    /// What became of a pairing request.
    pub struct SenderResolved {
        /// The request's code.
        request_id: String,
        /// The sender.
        sender_id: String,
    } optional {
        /// For an approval, `sent` or `not-requested`.
        notification: Option<String>,
        /// For an approval, `configured` if the sender is an owner, or else `not-requested`.
        command_owner_bootstrap: Option<String>,
    }

    /// One delivery in the outbox.
    pub struct OutboxRow {
        /// Names it to `outbox.retry`.
        key: String,
        /// How far the delivery has come.
        state: String,
        /// The delivery's chat.
        route: Route,
        /// The start of the delivery's text.
        preview: String,
        /// When the delivery was enqueued.
        created_at: Timestamp,
        /// How many messages the delivery is cut into. Zero before its first try.
        parts: usize,
        /// How many of the delivery's messages are known to have arrived.
        parts_sent: usize,
    } optional {
        /// What last went wrong.
        error: Option<String>,
        /// When the delivery was sent or given up.
        closed_at: Option<Timestamp>,
    }
}
