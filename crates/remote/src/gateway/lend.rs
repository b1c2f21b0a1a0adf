//! Lending a gateway's models, tools and hooks to a remote turn.

use base64::prelude::{BASE64_STANDARD, Engine};
use cheliped_plugin::{
    DynTool, ModelError, ModelRequest, SourceAction, ToolContext, ToolError, ToolOutput, Toolset,
    Turn, Verdict, catch_tool_panic,
};
use cheliped_types::FailureKind;
use cheliped_worker::{Host, HostError, Worker};
use futures::{StreamExt, stream};

use crate::Answer;
use crate::wire::{Ask, Opening, Setup, line, one};

const MAX_OPENING_ENTRIES: u64 = 500;

fn not_offered() -> ToolError {
    ToolError::new("there is no tool of that name, or this turn may not use it")
}

/// Describes what `worker` and `host` lend to `turn`.
pub(super) async fn setup(worker: &Worker, turn: &Turn, host: &dyn Host) -> Setup {
    let carried = worker.prompt_files(turn).await;
    let models = Vec::from_iter(turn.spec.model.iter().chain(turn.spec.fallbacks.iter().flatten()));
    for model in &models {
        worker.discover(model).await;
    }
    let provider = |name: &str| {
        let keys = worker.keys(name);
        let first = keys.first()?;
        // The turn's own models may be unlisted. Any other matters only after a switch.
        let listed = first.catalog().iter().map(|info| info.id.as_str());
        let own = models.iter().filter(|it| it.provider == name).map(|it| it.model.as_str());
        let catalog = listed.chain(own).filter_map(|id| first.info(id)).collect();
        Some((name.to_owned(), (keys.len(), catalog)))
    };
    Setup {
        config: worker.config().clone(),
        providers: worker.providers().filter_map(provider).collect(),
        tools: worker.tools().specs().map(|(spec, plugin)| (spec.clone(), plugin.into())).collect(),
        host_tools: host.tools().to_vec(),
        sources: worker.tools().sources().map(|source| source.name().into()).collect(),
        transcribers: worker.transcribers().iter().map(|it| it.prices()).collect(),
        has_hooks: !worker.hooks().is_empty(),
        carried,
    }
}

/// What is left out, because it is large or cannot be read now, the worker asks for itself.
pub(super) async fn opening(turn: &Turn, host: &dyn Host) -> Opening {
    let context = turn.log.context();
    let transcript = match context.end.saturating_sub(context.start) {
        ..=MAX_OPENING_ENTRIES => host.transcript(context.clone()).await.ok(),
        _ => None,
    };
    Opening {
        transcript: transcript.map(|entries| (context, entries)),
        has_steering: host.has_steering().await.ok(),
        models: host.models().await.ok(),
    }
}

/// Does for a remote turn what it would do in process. The turn is held to its models and to its
/// tool policy here too, whatever its worker enforces.
pub(super) async fn serve(
    worker: &Worker,
    turn: &Turn,
    host: &dyn Host,
    mut ask: Ask,
) -> Result<Answer, HostError> {
    let mut context = worker.turn_context(turn, host);
    if let Ask::ForCall(key, inner) = ask {
        (context.call, ask) = (key, *inner);
    }
    let context = &context;
    let own = |name: &str| worker.tools().get(name, &context.policy).ok_or_else(not_offered);
    let is_hosted = |name: &str| {
        context.policy.allows(name, "") && host.tools().iter().any(|tool| &*tool.name == name)
    };
    Ok(match ask {
        Ask::Transcript(range) => one(host.transcript(range).await?),
        Ask::HasSteering => one(host.has_steering().await?),
        Ask::TakeSteering => one(host.take_steering().await?),
        Ask::Blob(key) => one(host.blob(&key).await?.map(|bytes| BASE64_STANDARD.encode(bytes))),
        Ask::PutFile(file) => one(host.put_file(&file).await?),
        Ask::HostTool(call) if is_hosted(&call.name) => {
            one(catch_tool_panic(host.call_tool(&call)).await)
        }
        Ask::HostTool(_) => one(Err::<(), _>(not_offered())),
        Ask::StartTask(call) => one(host.start_task(&call).await),
        Ask::Approval(request) => one(host.approval(&request).await?),
        Ask::Advance(calls, step) => one(host.advance(&calls, &step).await?),
        Ask::ForCall(..) => one(Err::<(), _>(not_offered())),
        Ask::Models => one(host.models().await?),
        Ask::Reserve(estimate) => one(host.reserve(&estimate).await?),
        Ask::Settle { call, used } => one(host.settle(call, used).await?),
        Ask::Model { provider, key, request } => {
            serve_model(worker, host, &provider, key, &request).await?
        }
        Ask::Transcribe(number, recording) => one(match worker.transcribers().get(number) {
            Some(transcriber) => transcriber.transcribe(&recording).await,
            None => Err(ModelError::new(FailureKind::Unreachable, "there is no such transcriber")),
        }),
        Ask::Review { tool, args } => {
            one(catch_tool_panic(Box::pin(async { own(&tool)?.review_json(&args, context).await }))
                .await)
        }
        Ask::Tool { tool, args } => {
            one(catch_tool_panic(Box::pin(async { own(&tool)?.call_json(&args, context).await }))
                .await)
        }
        Ask::Toolset { source } => match worker.tools().source(&source, &context.policy) {
            Some(source) => one(source.toolset(context).await),
            None => one(Toolset::default()),
        },
        Ask::SourceTool { source, tool, args } => {
            one(serve_source(worker, &source, SourceAction::Call(tool.into()), &args, context)
                .await)
        }
        Ask::Login { source, step } => {
            one(serve_source(worker, &source, SourceAction::Login(step), "{}", context).await)
        }
        Ask::BeforeTurn(mut start) => {
            worker.hooks().before_turn(context, &mut start).await;
            one(start)
        }
        Ask::AfterTurn(outcome) => {
            worker.hooks().after_turn(context, &outcome).await;
            one(())
        }
        Ask::BeforeTool(mut call) => {
            let verdict = match worker.hooks().before_tool(context, &mut call).await {
                Ok(asked) => asked
                    .into_iter()
                    .next()
                    .map_or(Verdict::Allow, |asked| Verdict::Ask(asked.reason)),
                Err(error) => Verdict::Deny(error.message),
            };
            one((verdict, call.arguments))
        }
        Ask::AfterTool(call, mut result) => {
            worker.hooks().after_tool(context, &call, &mut result).await;
            one(result)
        }
        Ask::BeforeWrite(mut message) => {
            worker.hooks().before_write(&turn.session, &mut message).await;
            one(message)
        }
    })
}

async fn serve_model(
    worker: &Worker,
    host: &dyn Host,
    provider: &str,
    key: usize,
    request: &ModelRequest,
) -> Result<Answer, HostError> {
    let compaction = &worker.config().compaction;
    let helpers = compaction.model.iter().chain(&compaction.memory_flush.model);
    let is_chosen = host.models().await?.iter().chain(helpers).any(|model| {
        model.provider == provider
            && worker.model_info(model).is_some_and(|info| info.id == request.model.id)
    });
    let started = match worker.keys(provider).get(key).filter(|_| is_chosen) {
        Some(model) => model.stream(request).await,
        // The session may have chosen another model a moment ago, which the retry finds out.
        None => {
            Err(ModelError::new(FailureKind::Unreachable, "it is not one of this run's models"))
        }
    };
    let events = started.unwrap_or_else(|error| stream::iter([Err(error)]).boxed());
    Ok(events.map(|event| Ok(line(&event))).boxed())
}

async fn serve_source(
    worker: &Worker,
    name: &str,
    action: SourceAction,
    args: &str,
    context: &ToolContext,
) -> Result<ToolOutput, ToolError> {
    let source = worker.tools().source(name, &context.policy).ok_or_else(not_offered)?;
    let tools = source.tools(&*source.toolset(context).await, &context.policy);
    let tool = tools.into_iter().find(|tool| *tool.action() == action).ok_or_else(not_offered)?;
    catch_tool_panic(tool.call_json(args, context)).await
}
