//! What a chat's message gives its turn: its model, tools and skills, and what the chat is told.

use cheliped_admission::Disclosure;
use cheliped_agents::config::{Unmentioned, VisibleReplies};
use cheliped_agents::{Agent, Settings};
use cheliped_delivery::{Account, ErrorPolicy, Gate, Incoming};
use cheliped_types::{ChatType, ModelRef, ToolPolicy, TurnSpec};

/// The limits that the chat and the sender of `message` put on a turn.
pub(super) fn limits(
    settings: &Settings,
    agent: &Agent,
    gate: &Gate<'_>,
    account: &Account,
    message: &Incoming,
) -> TurnSpec {
    let (channel, sender, direct) = (&account.info().id, &message.sender, &account.config().direct);
    let rules = [&agent.config().tool_rules, &settings.config.tools.rules];
    let of_sender = rules.into_iter().find_map(|rules| rules.tools_by_sender.get(channel, sender));
    let of_room = gate
        .setting(message, |room| room.tools_by_sender.get(channel, sender).or(room.tools.as_ref()));
    let of_direct = (direct.get(&message.peer_id).or(direct.get("*")))
        .filter(|_| message.chat_type == ChatType::Direct)
        .and_then(|chat| chat.tools_by_sender.get(channel, sender).or(chat.tools.as_ref()));
    let layers = [of_sender, of_room, of_direct].into_iter().flatten();
    let layers = Vec::from_iter(layers.filter(|layer| **layer != ToolPolicy::default()).cloned());
    TurnSpec::new()
        .needs_policy(!layers.is_empty())
        .tools(layers)
        .allowed_skills(gate.setting(message, |room| room.skills.clone()))
}

/// Whether the last text of a turn goes to the chat of `message`.
pub(super) fn visible_replies(
    settings: &Settings,
    agent: &Agent,
    message: &Incoming,
    is_addressed: bool,
) -> VisibleReplies {
    let messages = &settings.config.messages;
    if message.chat_type == ChatType::Direct {
        return messages.visible_replies;
    }
    let (own, general) = (&agent.config().group_chat, &messages.group_chat);
    match own.unmentioned_inbound.or(general.unmentioned_inbound) {
        Some(Unmentioned::RoomEvent) if !is_addressed => VisibleReplies::MessageTool,
        _ => own.visible_replies.or(general.visible_replies).unwrap_or(messages.visible_replies),
    }
}

/// How much of a turn's ending goes to the chat of `message`.
pub(super) fn disclosure(
    account: &Account,
    gate: &Gate<'_>,
    message: &Incoming,
    visible: VisibleReplies,
) -> Disclosure {
    let errors = gate.setting(message, |room| room.error_policy).or(account.config().error_policy);
    match (visible, errors) {
        (VisibleReplies::MessageTool, Some(ErrorPolicy::Silent)) => Disclosure::Nothing,
        (VisibleReplies::MessageTool, _) => Disclosure::Failure,
        (_, Some(ErrorPolicy::Silent)) => Disclosure::Answer,
        _ => Disclosure::All,
    }
}

/// The model that `account` names for the chat of `message`. The nearest entry stands.
pub(super) fn model(account: &Account, message: &Incoming) -> Option<ModelRef> {
    let user =
        (message.chat_type == ChatType::Direct).then(|| format!("user:{}", message.sender.id));
    let own = [message.rooms.join(":topic:"), message.peer_id.clone()];
    let mut keys = own.into_iter().chain(user).chain(message.parent_id.clone()).chain(["*".into()]);
    keys.find_map(|key| account.config().model_by_chat.get(&key)).cloned()
}
