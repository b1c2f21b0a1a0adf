//! What a message holds, of whatever kind, as words and files.

use cheliped_delivery::IncomingFile;
use serde::Deserialize;
use serde::de::IgnoredAny;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Content {
    /// What the sender typed.
    pub(super) content: String,
    attachments: Vec<Attachment>,
    embeds: Vec<Embed>,
    components: Vec<Component>,
    sticker_items: Vec<Named>,
    poll: Option<Poll>,
    /// The messages that it forwards.
    message_snapshots: Vec<Snapshot>,
    activity: Option<IgnoredAny>,
    shared_client_theme: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct Attachment {
    url: String,
    filename: Option<String>,
    content_type: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Embed {
    r#type: Option<String>,
    author: Option<Named>,
    title: Option<String>,
    description: Option<String>,
    url: Option<String>,
    fields: Vec<Field>,
    footer: Option<Named>,
}

#[derive(Deserialize)]
struct Named {
    #[serde(default, alias = "text")]
    name: String,
}

#[derive(Deserialize)]
struct Field {
    name: String,
    value: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Component {
    content: Option<String>,
    components: Vec<Component>,
}

#[derive(Deserialize)]
struct Poll {
    question: Named,
    answers: Vec<Answer>,
}

#[derive(Deserialize)]
struct Answer {
    poll_media: Named,
}

#[derive(Deserialize)]
struct Snapshot {
    message: Content,
}

impl Content {
    /// All that the message says, starting with `typed` in place of its content.
    pub(super) fn words(&self, typed: &str) -> String {
        let mut lines = vec![typed.to_owned()];
        for Snapshot { message } in &self.message_snapshots {
            lines.extend(["[Forwarded]".into(), message.words(&message.content)]);
        }
        // Any other kind is a link's preview, which is the page's words and not the sender's.
        for embed in
            self.embeds.iter().filter(|it| it.r#type.as_deref().is_none_or(|it| it == "rich"))
        {
            lines.extend(embed.author.iter().map(|author| author.name.clone()));
            lines.extend(
                [&embed.title, &embed.description, &embed.url].into_iter().flatten().cloned(),
            );
            lines.extend(
                embed.fields.iter().map(|Field { name, value }| format!("{name}: {value}")),
            );
            lines.extend(embed.footer.iter().map(|footer| footer.name.clone()));
        }
        self.components.iter().for_each(|component| component.add_to(&mut lines));
        lines
            .extend(self.sticker_items.iter().map(|sticker| format!("[Sticker {}]", sticker.name)));
        if let Some(Poll { question, answers }) = &self.poll {
            lines.push(format!("[Poll: {}]", question.name));
            lines.extend(answers.iter().map(|answer| format!("- {}", answer.poll_media.name)));
        }
        lines.extend(self.activity.map(|_| "[An invitation to an activity]".into()));
        lines.extend(self.shared_client_theme.map(|_| "[A theme for Discord's app]".into()));
        lines.retain(|line| !line.trim().is_empty());
        lines.join("\n")
    }

    pub(super) fn files(&self) -> Vec<IncomingFile> {
        let forwarded = self.message_snapshots.iter().flat_map(|it| &it.message.attachments);
        let file = |it: &Attachment| {
            IncomingFile::new(&it.url, it.filename.clone(), it.content_type.clone())
        };
        self.attachments.iter().chain(forwarded).map(file).collect()
    }
}

impl Component {
    fn add_to(&self, lines: &mut Vec<String>) {
        lines.extend(self.content.clone());
        self.components.iter().for_each(|inner| inner.add_to(lines));
    }
}
