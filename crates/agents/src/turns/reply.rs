//! What the gateway makes of a model's words before a person reads them.

use cheliped_admission::Run;
use cheliped_delivery::reply;
use cheliped_types::{ReplyPayload, StopReason, Task, TurnOutcome, TurnStatus};
use cheliped_worker::Turn;

use crate::outbound::Outbound;

/// Carries out the directives in the reply of `outcome`, and marks what is cut short.
pub(super) async fn prepare(
    outbound: &Outbound,
    run: &Run,
    turn: &Turn,
    outcome: &mut TurnOutcome,
) {
    // What a command has printed is text, and gives no directions.
    if run.request.verbatim || turn.spec.task != Task::Reply {
        return;
    }
    let has_several_parts = outcome.reply.len() > 1;
    for payload in outcome.reply.iter_mut().filter(|payload| !payload.is_tool_answer) {
        let paths = reply::apply_directives(payload);
        if has_several_parts {
            payload.text = reply::without_silence(&payload.text).into();
        }
        if outcome.status != TurnStatus::Completed {
            continue;
        }
        if !paths.is_empty() {
            let context = outbound.settings.worker.tool_context(
                &turn.run,
                &turn.session,
                &turn.principal,
                &turn.spec,
            );
            let problems = Box::pin(outbound.attach_files(&context, payload, paths)).await;
            problems.iter().for_each(|problem| remark(payload, problem));
        }
        match payload.cut_by {
            Some(StopReason::Length) => {
                remark(payload, "This answer is cut off: it reached the model's output limit.")
            }
            Some(_) => remark(payload, "This answer is cut off: the model's provider stopped it."),
            None => {}
        }
    }
    outcome.reply.retain(|payload| !(has_several_parts && payload.is_empty()));
}

fn remark(payload: &mut ReplyPayload, remark: &str) {
    payload.text.push_str(&format!("\n\n({remark})"));
}
