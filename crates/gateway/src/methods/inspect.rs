//! The methods that need nothing of their caller but the scope.

use cheliped_agents::Services;
use cheliped_inspect as inspect;
use cheliped_protocol::wire::{self, Method};

use super::Methods;

pub(super) fn add<G: Clone + Sync + 'static>(methods: &mut Methods<G>, services: &Services) {
    /// Has `$function` answer with these of the services.
    macro_rules! answer {
        ($function:path: $($service:ident),*) => {{
            $(let $service = services.$service.clone();)*
            methods.add_fn(move |params, _| {
                $(let $service = $service.clone();)*
                async move { $function($(&$service,)* params).await }
            });
        }};
    }
    answer!(inspect::identity: settings);
    answer!(inspect::list_files: settings);
    answer!(inspect::get_file: settings);
    answer!(inspect::set_file: settings);
    answer!(inspect::skills: settings);
    answer!(inspect::commands: settings);
    answer!(inspect::metadata: settings);
    answer!(inspect::list_calls: sessions);
    answer!(inspect::approval_history: approvals);
    answer!(inspect::grants: approvals);
    answer!(inspect::revoke_grant: approvals);
    add_empty::<wire::SkillsSearchParams, _>(methods);
    add_empty::<wire::SkillsLibraryParams, _>(methods);
    add_empty::<wire::ProviderQuotasParams, _>(methods);
    add_empty::<wire::QuestionListParams, _>(methods);
    add_empty::<wire::PluginApprovalListParams, _>(methods);
    add_empty::<wire::SystemApprovalListParams, _>(methods);
    add_empty::<wire::NodeListParams, _>(methods);
}

fn add_empty<M: Method<Output: Default>, G: Clone + Sync + 'static>(methods: &mut Methods<G>) {
    methods.add_fn(|_: M, _| std::future::ready(Ok(M::Output::default())));
}
