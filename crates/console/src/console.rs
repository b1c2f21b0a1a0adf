//! The routes, and who gets past their door.

use std::fmt;
use std::sync::Arc;

use axum::Router;
use axum::extract::{DefaultBodyLimit, Request, State};
use axum::http::header::{
    CACHE_CONTROL, CONTENT_SECURITY_POLICY, REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS,
};
use axum::http::request::Parts;
use axum::http::{HeaderValue, StatusCode};
use axum::middleware::Next;
use axum::middleware::{from_fn, map_request_with_state, map_response};
use axum::response::Response;
use axum::routing::{get, post};
use cheliped_gateway::{Gateway, HttpServer};
use cheliped_types::Token;

use crate::login::{self, TokenLogin};
use crate::problem::Problem;
use crate::{assets, chat, draft, methods};

const MAX_BODY_BYTES: usize = 32 << 20;

/// Nothing comes from elsewhere, and no text can become markup or a script.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' blob:; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types 'none'";

/// The console of a gateway. Whoever gets in acts as the gateway's owner.
#[derive(Clone)]
pub struct Console {
    gateway: Gateway,
    door: Door,
}

#[derive(Clone)]
enum Door {
    Application(Arc<dyn Fn(&Parts) -> bool + Send + Sync>),
    Token(Arc<TokenLogin>),
}

impl Console {
    /// A console for the requests of which `is_owner` holds. It is asked before a body is read.
    pub fn new(
        gateway: &Gateway,
        is_owner: impl Fn(&Parts) -> bool + Send + Sync + 'static,
    ) -> Self {
        Self { gateway: gateway.clone(), door: Door::Application(Arc::new(is_owner)) }
    }

    /// A console for those who have `token`, which is that of `server`, or a [link](crate::login_link)
    /// made from it. A wrong one counts as a failed login of that server.
    pub fn with_token(gateway: &Gateway, server: &HttpServer, token: Token) -> Self {
        let login = TokenLogin::new(server.clone(), token);
        Self { gateway: gateway.clone(), door: Door::Token(Arc::new(login)) }
    }

    /// The page at `/console`, and what it needs under `/console/`. The router may be nested.
    pub fn router(self) -> Router {
        let mut api = Router::new()
            .route("/door", get(door).with_state(self.door.clone()))
            .route("/call/{method}", post(methods::call))
            .route("/resolve", post(methods::resolve))
            .route("/spending", post(methods::spending))
            .route("/chat", post(chat::read))
            .route("/send", post(chat::send))
            .route("/file", post(chat::file))
            .route("/follow", post(draft::follow))
            .with_state(self.gateway)
            .route_layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
            .route_layer(map_request_with_state(self.door.clone(), admit));
        if let Door::Token(login) = self.door {
            api = api.route("/login", post(login::log_in).with_state(login));
        }
        assets::routes()
            .nest("/console/api", api.route_layer(from_fn(from_own_page)))
            .route_layer(map_response(restrict))
    }
}

/// Tells the page that it may come in, and whether logging out is its own business.
async fn door(State(door): State<Door>) -> &'static str {
    if matches!(door, Door::Token(_)) { "token" } else { "application" }
}

async fn admit(State(door): State<Door>, request: Request) -> Result<Request, Problem> {
    let (head, body) = request.into_parts();
    match door {
        Door::Token(login) => login.admit(&head)?,
        Door::Application(is_owner) if is_owner(&head) => {}
        Door::Application(_) => {
            let why = "Log in to the application as an administrator, and then reload this page.";
            return Err(Problem(StatusCode::FORBIDDEN, why.into()));
        }
    }
    Ok(Request::from_parts(head, body))
}

/// A cookie, or a proxy's login, comes along with whatever another site has a browser send.
async fn from_own_page(request: Request, next: Next) -> Result<Response, Problem> {
    let header = |name: &str| Some(request.headers().get(name)?.to_str().unwrap_or_default());
    if !cheliped_app::is_same_origin(header) {
        return Err(Problem(StatusCode::FORBIDDEN, "Only the console's own page may ask.".into()));
    }
    Ok(next.run(request).await)
}

async fn restrict(mut response: Response) -> Response {
    for (name, value) in [
        (CONTENT_SECURITY_POLICY, POLICY),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (REFERRER_POLICY, "same-origin"),
        (CACHE_CONTROL, "no-store"),
    ] {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

impl fmt::Debug for Console {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Console").finish_non_exhaustive()
    }
}
