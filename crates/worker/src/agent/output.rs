//! Holding a model to the schema and the tool choice of its turn.

use cheliped_types::{
    AssistantMessage, FailureKind, Message, Provenance, ProvenanceKind, StopReason, ToolChoice,
    UserMessage, text,
};
use serde_json::Value;

use super::Agent;
use crate::halt::Halt;

/// How often a model is shown its mistake before the run fails.
const MAX_CORRECTIONS: usize = 2;
const MAX_MISTAKE_CHARS: usize = 2000;

impl Agent<'_> {
    /// The turn's tool choice holds until a tool has been called, or the turn could never end.
    pub(super) fn tool_choice(&self) -> Result<ToolChoice, Halt> {
        let has_called = self.conversation.own_responses().any(|it| it.tool_calls().count() > 0);
        let lacking = match &self.turn.spec.tool_choice {
            ToolChoice::Required if !has_called && self.tools.is_empty() => "any tool".into(),
            ToolChoice::Tool(name) if !has_called && !self.offer.has(name) => format!("{name:?}"),
            choice @ (ToolChoice::Required | ToolChoice::Tool(_)) if !has_called => {
                return Ok(choice.clone());
            }
            _ => return Ok(ToolChoice::Auto),
        };
        let why = format!("The tool choice asks for {lacking}, and the turn has no such tool.");
        Err(Halt::failed(FailureKind::Format, why))
    }

    /// The paragraph that asks for the turn's schema, if it has one.
    pub(super) fn output_request(&self) -> Option<String> {
        let schema = self.turn.spec.output_schema.as_ref()?;
        Some(format!(
            "System: Give your answer as JSON alone, with no other text. Its schema is {schema}"
        ))
    }

    /// Returns `response` if it is the answer. Otherwise stores it with its mistake, for another try.
    pub(super) async fn accept(
        &mut self,
        mut response: AssistantMessage,
    ) -> Result<Option<AssistantMessage>, Halt> {
        // A grammar lets a small model go on with blanks after its whole answer.
        if let (StopReason::Length, Some(schema)) =
            (response.stop_reason, &self.turn.spec.output_schema)
            && response.text().trim_end().ends_with('}')
            && misfit(schema.clone(), response.text()).await?.is_none()
        {
            response.stop_reason = StopReason::Stop;
        }
        let mistake = match (self.tool_choice()?, &self.turn.spec.output_schema) {
            // It is marked as cut off, and another try would be too.
            _ if response.stop_reason != StopReason::Stop => None,
            (ToolChoice::Required, _) => Some("you have to call a tool first".into()),
            (ToolChoice::Tool(name), _) => Some(format!("you have to call the tool {name} first")),
            (_, Some(schema)) => misfit(schema.clone(), response.text()).await?,
            (_, None) => None,
        };
        let Some(mistake) = mistake else { return Ok(Some(response)) };
        let mistake = text::cut(&mistake, MAX_MISTAKE_CHARS);
        let corrected = self.conversation.own_responses().filter(|it| it.tool_calls().count() == 0);
        if corrected.count() >= MAX_CORRECTIONS {
            let why = format!(
                "The model's answer was still wrong after {MAX_CORRECTIONS} corrections: {mistake}"
            );
            return Err(Halt::failed(FailureKind::InvalidOutput, why));
        }
        let correction =
            format!("System: That answer cannot be used. Try again. The mistake: {mistake}");
        let correction = UserMessage::new(correction)
            .provenance(Provenance::new(ProvenanceKind::InternalSystem));
        self.record(vec![Message::Assistant(response), Message::User(correction)]).await?;
        Ok(None)
    }
}

/// Says how `answer` does not fit `schema`, if it does not.
async fn misfit(schema: String, answer: String) -> Result<Option<String>, Halt> {
    let check = move || -> Result<_, Box<dyn std::error::Error>> {
        const NAME: &str = "urn:answer";
        let mut compiler = boon::Compiler::new();
        // The default loader would read any file that the schema refers to.
        compiler.use_loader(Box::new(boon::SchemeUrlLoader::new()));
        compiler.add_resource(NAME, serde_json::from_str(&schema)?)?;
        let mut schemas = boon::Schemas::new();
        let index = compiler.compile(NAME, &mut schemas)?;
        Ok(match serde_json::from_str::<Value>(&answer) {
            Ok(answer) => schemas.validate(&answer, index).err().map(|error| {
                let causes = error.causes.iter().map(|cause| format!("{cause:#}"));
                causes.collect::<Vec<_>>().join("; ")
            }),
            Err(error) => Some(format!("it is not JSON alone ({error})")),
        })
    };
    let checked =
        tokio::task::spawn_blocking(move || check().map_err(|error| format!("{error:#}")));
    checked.await.unwrap_or_else(|error| Err(error.to_string())).map_err(|why| {
        Halt::failed(FailureKind::Format, format!("The answer's schema cannot be used: {why}"))
    })
}
