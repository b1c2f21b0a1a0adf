//! A run as a text that can only grow, up to its end or to calls of the client's tools.

use axum::http::StatusCode;
use cheliped_app::{Conversation, Ending, Input, Message, Role, RunHandle, WaitingCall};
use cheliped_gateway::Error;
use cheliped_types::{StopReason, ToolCall, Usage};

use super::prompt::Prompt;
use super::settings::Settings;
use crate::attended::Attended;
use crate::steps::{Step, Steps};
use crate::visit::Visit;
use crate::{Refusal, files};

/// A call's id is its run's id and the end of its key. That makes the 40 characters that OpenAI
/// itself would take, if the client went on there.
const RUN_ID_CHARS: usize = 32;
const KEY_END_CHARS: usize = 8;

pub(super) struct Reply {
    attended: Attended,
    steps: Steps,
    /// The responses that earlier requests have had.
    earlier: Vec<Message>,
    /// The stored responses since then, as paragraphs.
    stored: String,
    draft: String,
    sent: String,
    usage: Usage,
    /// An answer that has to fit a schema may be corrected, so it is sent only when it is final.
    is_held: bool,
}

pub(super) enum Piece {
    Text(String),
    Finish(Finish),
}

pub(super) struct Finish {
    /// All of the text.
    pub(super) text: String,
    /// What has not been sent of it.
    pub(super) rest: String,
    pub(super) calls: Vec<ToolCall>,
    pub(super) cut_by: Option<StopReason>,
    pub(super) usage: Usage,
}

fn call_id(run: &RunHandle, call: &WaitingCall) -> String {
    let key = call.key.as_ref().map_or("", |key| key.as_str());
    format!("{}{}", run.id(), key.get(key.len().saturating_sub(KEY_END_CHARS)..).unwrap_or(key))
}

fn paragraphs<'a>(texts: impl IntoIterator<Item = &'a str>) -> String {
    texts.into_iter().filter(|text| !text.trim().is_empty()).collect::<Vec<_>>().join("\n\n")
}

impl Reply {
    fn new(visit: &Visit, attended: Attended, known: Vec<Message>, settings: &Settings) -> Self {
        // These APIs cannot ask a person, so the reply waits until somebody has decided elsewhere.
        let steps = Steps::new(&attended.run, &visit.caller.clone().may_approve(false), &known);
        let earlier = known.into_iter().filter(|message| message.role == Role::Assistant).collect();
        let (stored, draft, sent, usage) = Default::default();
        Self {
            attended,
            steps,
            earlier,
            stored,
            draft,
            sent,
            usage,
            is_held: settings.schema.is_some(),
        }
    }

    /// Sends `input`. A run whose calls the client has dropped would hold the conversation up, and
    /// is aborted.
    pub(super) async fn start(
        visit: &Visit,
        conversation: Conversation,
        input: Input,
        settings: &Settings,
    ) -> Result<Self, Error> {
        if let Some(first) = conversation.pending().await?.first() {
            let run = visit.run(&first.run).await?;
            if run.waits().await?.calls.iter().any(|call| call.key.is_some()) {
                run.abort().await?;
            }
        }
        let attended = Attended::send(conversation, visit.sign(settings.apply(input))).await?;
        Ok(Self::new(visit, attended, Vec::new(), settings))
    }

    /// Sends `input` in no conversation.
    pub(super) async fn start_alone(
        visit: &Visit,
        input: Input,
        settings: &Settings,
    ) -> Result<Self, Error> {
        let input = visit.sign(settings.apply(input)).unrecorded();
        let attended = Attended::send(visit.scratch().await?, input).await?;
        Ok(Self::new(visit, attended, Vec::new(), settings))
    }

    /// Goes on with the run that waits for the results in `prompt`, if there is one.
    pub(super) async fn resume(
        visit: &Visit,
        prompt: &Prompt,
        settings: &Settings,
    ) -> Result<Option<Self>, Refusal> {
        let results = prompt.results();
        let Some(id) = results.first().and_then(|(id, _)| id.get(..RUN_ID_CHARS)) else {
            return Ok(None);
        };
        let run = match visit.run(id).await {
            Err(Error::NotFound(_) | Error::InvalidId(_)) => return Ok(None),
            run => run?,
        };
        let (mut answered, mut missing) = (Vec::new(), Vec::new());
        for call in run.waits().await?.calls {
            let id = call_id(&run, &call);
            match (call.key, results.iter().find(|(given, _)| *given == id)) {
                (Some(key), Some((_, result))) => answered.push((key, result)),
                (Some(_), None) => missing.push(id),
                (None, _) => {}
            }
        }
        if answered.is_empty() {
            return Ok(None);
        }
        if !missing.is_empty() {
            let why = format!("the results of these calls are missing: {}", missing.join(", "));
            return Err(Refusal::new(StatusCode::BAD_REQUEST, why));
        }
        let known = run.messages().await?;
        let attended = Attended::new(run);
        for (key, result) in answered {
            visit.gateway.resolve(key.as_str(), result).await?;
        }
        Ok(Some(Self::new(visit, attended, known, settings)))
    }

    pub(super) fn run(&self) -> &RunHandle {
        &self.attended.run
    }

    /// Tells this part of the run from its others.
    pub(super) fn part(&self) -> usize {
        self.earlier.len()
    }

    /// Waits for all of the reply.
    pub(super) async fn whole(mut self) -> Result<Finish, Refusal> {
        self.is_held = true;
        loop {
            if let Piece::Finish(finish) = self.next().await? {
                return Ok(finish);
            }
        }
    }

    pub(super) async fn next(&mut self) -> Result<Piece, Refusal> {
        loop {
            let step = self.steps.next().await.map_err(|error| {
                // The run continues after a restart, or when the store is back.
                self.attended.let_go();
                Refusal::from(error).never_retry()
            });
            match step? {
                Step::Text(text) => self.draft.push_str(&text),
                Step::Reset => self.draft.clear(),
                Step::Result(_) => {}
                Step::Response(response) => {
                    self.usage += response.usage;
                    self.stored = paragraphs([&*self.stored, &*std::mem::take(&mut self.draft)]);
                }
                Step::Pause(waits) => {
                    let calls = waits
                        .calls
                        .iter()
                        .map(|it| ToolCall::new(call_id(self.run(), it), &it.tool, &it.arguments));
                    let (calls, text) = (calls.collect(), self.stored.clone());
                    let finish = Finish {
                        rest: self.rest_of(&text)?,
                        text,
                        calls,
                        cut_by: None,
                        usage: self.usage,
                    };
                    self.attended.let_go();
                    return Ok(Piece::Finish(finish));
                }
                Step::End(ending) => return self.end(&ending).map(Piece::Finish),
            }
            if !self.is_held
                && let Ok(more) = self.rest_of(&paragraphs([&*self.stored, &self.draft]))
                && !more.is_empty()
            {
                self.sent.push_str(&more);
                return Ok(Piece::Text(more));
            }
        }
    }

    fn end(&mut self, ending: &Ending) -> Result<Finish, Refusal> {
        self.attended.let_go();
        Refusal::of_ending(ending).map_or(Ok(()), Err)?;
        let (whole, earlier) = (ending.text(), paragraphs(self.earlier.iter().map(|it| &*it.text)));
        let own = whole.strip_prefix(&earlier).filter(|_| !earlier.is_empty());
        let own = own.map_or(&*whole, |own| own.strip_prefix("\n\n").unwrap_or(own));
        let addresses =
            Vec::from_iter(files::of_reply(ending).map(|file| format!("media://{}", file.blob)));
        let text = paragraphs([own].into_iter().chain(addresses.iter().map(String::as_str)));
        let usage = self.earlier.iter().fold(ending.usage, |left, response| left - response.usage);
        Ok(Finish {
            rest: self.rest_of(&text)?,
            text,
            calls: Vec::new(),
            cut_by: ending.cut_by(),
            usage,
        })
    }

    fn rest_of(&self, text: &str) -> Result<String, Refusal> {
        text.strip_prefix(&self.sent).map(Into::into).ok_or_else(|| {
            let why = "The answer changed after part of it was sent, as it does when a model fails midway.";
            Refusal::new(StatusCode::BAD_GATEWAY, why)
        })
    }
}

/// Sends `prompt` to the conversation that a header names, without the history that it has already.
pub(super) async fn start_in(
    visit: &Visit,
    key: &str,
    mut prompt: Prompt,
    limits: &super::RequestLimits,
    settings: &Settings,
) -> Result<Reply, Refusal> {
    let conversation = visit.session(key).await?;
    let stored = match conversation.history(None, 200).await {
        Err(Error::NotFound(_)) => Vec::new(),
        page => page?.items,
    };
    if let Some(position) = prompt.repeated(&stored) {
        let again = visit.sign(settings.apply(prompt.instruct(Input::default())));
        match conversation.regenerate(position, again).await {
            Err(Error::Busy) => {}
            run => return Ok(Reply::new(visit, Attended::new(run?), Vec::new(), settings)),
        }
    }
    if !stored.is_empty() {
        prompt.forget(&stored);
    }
    Ok(Reply::start(visit, conversation, prompt.input(limits)?, settings).await?)
}
