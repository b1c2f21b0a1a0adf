//! What a user sends, and how its turn should run.

use std::num::NonZeroU64;
use std::time::Duration;

use cheliped_admission::Visibility;
use cheliped_agents::{Error, Submission, Upload};
use cheliped_types::{ClientTool, ContextError, RunContext, ThinkingLevel, ToolChoice, TurnSpec};
use schemars::JsonSchema;
use serde::Serialize;

use crate::output;

pub(crate) const MAX_TEXT_BYTES: usize = 4 << 20;
const MAX_SETTINGS_BYTES: usize = 1 << 20;

/// A file that comes with an [`Input`]. It can be of any kind.
#[derive(Debug, Clone)]
pub struct File(Upload);

impl File {
    /// The file `name` with the contents `bytes`.
    pub fn new(name: &str, bytes: impl Into<Vec<u8>>) -> Self {
        Self(Upload::new(bytes).file_name(name))
    }

    /// States the file's media type. A type that the contents show outranks it.
    #[must_use]
    pub fn media_type(self, media_type: &str) -> Self {
        Self(self.0.mime_type(media_type))
    }
}

/// One message of a user, with the settings of the run that answers it. Any text converts into one.
///
/// The text reaches the model as it is, and is never a command. A setting that is wrong fails when
/// the input is sent.
///
/// ```
/// use cheliped_app::{File, Input};
///
/// let input = Input::text("Is this invoice right?")
///     .file(File::new("invoice.csv", "item,price\nlamp,40"))
///     .key("request-81")
///     .context(&["pro"])
///     .temperature(0.2);
/// ```
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct Input {
    pub(crate) text: String,
    pub(crate) files: Vec<Upload>,
    pub(crate) key: Option<String>,
    pub(crate) client_id: Option<String>,
    pub(crate) spec: TurnSpec,
    pub(crate) model: Option<String>,
    pub(crate) visibility: Visibility,
    pub(crate) timeout: Option<Duration>,
    pub(crate) interrupts: bool,
    pub(crate) traceparent: Option<String>,
    /// Stands in for the digest of the input.
    pub(crate) fingerprint: Option<String>,
    context_error: Option<ContextError>,
    has_zero_limit: bool,
}

impl Input {
    /// A message that says `text`, of at most 4 MiB. [`Input::default`] has no text.
    pub fn text(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    pub(crate) fn of(submission: &Submission) -> Self {
        let mut input = Self::text(&submission.text).key(&submission.key);
        input.spec.context = submission.context.clone();
        Self { fingerprint: Some(submission.fingerprint.clone()), ..input }
    }

    /// Attaches `file`. The model is shown images and small text files, and can read any file with
    /// its tools if its agent has a workspace.
    pub fn file(mut self, file: File) -> Self {
        self.files.push(file.0);
        self
    }

    /// Sets the idempotency key, which is the user's own. Sending the same input under the same key
    /// again gives the same run, until 24 hours after its end.
    pub fn key(self, key: impl Into<String>) -> Self {
        Self { key: Some(key.into()), ..self }
    }

    /// Stores the id by which a client knows this message, so that it can find the message again.
    pub fn client_id(self, id: impl Into<String>) -> Self {
        Self { client_id: Some(id.into()), ..self }
    }

    /// Leaves the input and its answer out of the conversation, which does not begin with it. The
    /// run cannot start background tasks. A conversation that has begun keeps both out of sight
    /// until it is erased, so an export has them.
    pub fn unrecorded(self) -> Self {
        Self { visibility: Visibility::Internal, ..self }
    }

    /// Offers the model a tool that the client executes. Each call waits an hour for its result,
    /// and the run fails if none comes.
    pub fn client_tool(mut self, tool: ClientTool) -> Self {
        self.spec.client_tools.push(tool);
        self
    }

    /// Asks this model, `provider/model` or an alias, in place of the agent's. For a tenant's user it
    /// has to be among the agent's own models, or else those answer.
    pub fn model(self, name: impl Into<String>) -> Self {
        Self { model: Some(name.into()), ..self }
    }

    /// Sets how much the model reasons.
    pub fn thinking(mut self, level: ThinkingLevel) -> Self {
        self.spec.thinking = Some(level);
        self
    }

    /// Has the run answer with JSON that fits `schema`, as [`output`](Self::output) does for a type.
    pub fn output_schema(mut self, schema: &serde_json::Value) -> Self {
        self.spec.output_schema = Some(schema.to_string());
        self
    }

    /// Stores `value` with the run, as JSON of at most 64 KiB. Tools, hooks and the agent source can
    /// read it, and the run's sub-agents and jobs inherit it. Models never see it.
    pub fn context<T: Serialize + ?Sized>(mut self, value: &T) -> Self {
        match RunContext::of(value) {
            Ok(context) => (self.spec.context, self.context_error) = (context, None),
            Err(error) => self.context_error = Some(error),
        }
        self
    }

    /// Adds `text` to the system prompt, for this run alone.
    pub fn instructions(mut self, text: impl Into<String>) -> Self {
        self.spec.extra_system_prompt = Some(text.into());
        self
    }

    /// Has the run answer with a `T`, which [`RunHandle::output`](crate::RunHandle::output) reads. An
    /// answer that does not fit the schema is shown to the model with its mistake, at most twice.
    pub fn output<T: JsonSchema>(mut self) -> Self {
        self.spec.output_schema = Some(output::schema::<T>());
        self
    }

    /// Sets how random the choice of tokens is, from 0 to 2.
    pub fn temperature(mut self, temperature: f64) -> Self {
        self.spec.sampling.temperature = Some(temperature);
        self
    }

    /// Sets the share of the probability mass from which tokens are chosen, from 0 to 1.
    pub fn top_p(mut self, top_p: f64) -> Self {
        self.spec.sampling.top_p = Some(top_p);
        self
    }

    /// Sets the most tokens of each response.
    pub fn max_tokens(mut self, tokens: u64) -> Self {
        self.spec.sampling.max_tokens = NonZeroU64::new(tokens);
        self.has_zero_limit = tokens == 0;
        self
    }

    /// Ends a response before `sequence`. Call this again for each further sequence.
    pub fn stop(mut self, sequence: impl Into<String>) -> Self {
        self.spec.sampling.stop.push(sequence.into());
        self
    }

    /// Says whether the run has to begin with a tool call, or gets no tools.
    pub fn tool_choice(mut self, choice: ToolChoice) -> Self {
        self.spec.tool_choice = choice;
        self
    }

    /// Adds the field `name` to the body of the run's model requests, such as `seed`. Each fallback
    /// gets it too. The run fails if a request has that field already.
    pub fn extra(mut self, name: &str, value: impl Into<serde_json::Value>) -> Self {
        self.spec.extra_body.insert(name.into(), value.into());
        self
    }

    /// Limits how long each attempt at the run may take. Time in the queue, and time spent waiting for
    /// an approval or a deferred call, does not count. The default is the gateway's, two days.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout: Some(timeout), ..self }
    }

    /// Aborts the conversation's earlier inputs that have not been answered, also one that waits for
    /// an approval or a deferred call. By default the input waits its turn.
    pub fn interrupt(self) -> Self {
        Self { interrupts: true, ..self }
    }

    /// Makes the run's spans part of the trace in this W3C `traceparent` header. The default is the
    /// trace of the current span. Both need the gateway to have a propagator.
    pub fn traceparent(self, header: &str) -> Self {
        // A version-00 header has 55 characters, and a wrong one is ignored.
        Self { traceparent: (header.len() <= 256).then(|| header.into()), ..self }
    }

    /// Checks all but the files' sizes and whether there is anything to say. Returns the settings as
    /// text.
    pub(crate) fn check(&self) -> Result<String, Error> {
        self.context_error.clone().map_or(Ok(()), Err)?;
        check_text(&self.text)?;
        self.client_id
            .iter()
            .try_for_each(|id| crate::scope::id("the message's id", id).map(drop))?;
        check_tools(&self.spec.client_tools)?;
        let mut settings = serde_json::json!([self.spec, self.timeout, self.interrupts]);
        // Stored runs have a digest of this text, so what is left at its default adds nothing to it.
        if let Some(list) = settings.as_array_mut()
            && (self.model.is_some() || self.visibility != Visibility::default())
        {
            list.push(serde_json::json!([self.model, self.visibility]));
        }
        settings.sort_all_objects();
        let settings = settings.to_string();
        let is_outside =
            |value: Option<f64>, most| value.is_some_and(|it| !(0.0..=most).contains(&it));
        let faults = [
            (
                is_outside(self.spec.sampling.temperature, 2.0),
                "the temperature must be from 0 to 2",
            ),
            (is_outside(self.spec.sampling.top_p, 1.0), "top_p must be from 0 to 1"),
            (self.has_zero_limit, "max_tokens must be at least 1"),
            (self.files.iter().any(|file| file.bytes.is_empty()), "a file must not be empty"),
            (settings.len() > MAX_SETTINGS_BYTES, "an input's settings can take at most 1 MiB"),
        ];
        match faults.into_iter().find(|(applies, _)| *applies) {
            Some((_, fault)) => Err(Error::invalid(fault)),
            None => Ok(settings),
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.text.trim().is_empty() && self.files.is_empty()
    }
}

/// One name that providers do not take would fail the whole run.
fn check_tools(tools: &[ClientTool]) -> Result<(), Error> {
    let mut names = std::collections::HashSet::new();
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "_-".contains(c);
    let is_usable = |name: &str| (1..=64).contains(&name.len()) && name.chars().all(is_plain);
    match tools.iter().find(|tool| !is_usable(&tool.name) || !names.insert(&tool.name)) {
        None => Ok(()),
        Some(tool) => Err(Error::invalid(format!(
            "the tool {:?} needs a name of its own, of up to 64 letters, digits, _ and -",
            cheliped_types::text::preview(&tool.name, 80)
        ))),
    }
}

pub(crate) fn check_text(text: &str) -> Result<(), Error> {
    match text.len() {
        ..=MAX_TEXT_BYTES => Ok(()),
        bytes => Err(Error::invalid(format!("the text has {bytes} bytes, and the limit is 4 MiB"))),
    }
}

impl<T: Into<String>> From<T> for Input {
    fn from(text: T) -> Self {
        Self::text(text)
    }
}
