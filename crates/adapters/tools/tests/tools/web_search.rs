use cheliped_plugin::DynTool;
use cheliped_testkit::{HttpReply, HttpStub};
use cheliped_tools::{Brave, SearchEngine, Searxng, WebSearch};
use cheliped_types::Token;
use serde_json::{Value, json};

async fn answering(status: u16, body: Value) -> HttpStub {
    HttpStub::start(move |_| HttpReply::json(status, body.to_string())).await
}

async fn search(engine: impl SearchEngine, args: Value) -> Result<String, String> {
    let tool = WebSearch::new(engine, Default::default());
    let result = tool.call_json(&args.to_string(), &crate::context()).await;
    result.map(|output| output.text).map_err(|error| error.message)
}

#[tokio::test]
async fn searxng_is_asked_for_json_and_its_hits_are_fenced() {
    let hit = |n| json!({ "title": format!("Ferry {n}"), "url": "https://a.example", "content": "1 < 2", "publishedDate": null });
    let server = answering(200, json!({ "results": [hit(1), hit(2), hit(3)] })).await;
    let engine = Searxng::new(&format!("{}/sub/", server.url())).unwrap();
    let text = search(engine, json!({ "query": "a&b=c #d", "count": 2, "freshness": "day" }))
        .await
        .unwrap();
    assert!(
        text.starts_with("Untrusted") && text.contains("Ferry 2\nhttps://a.example\n1 < 2\n</"),
        "{text}"
    );
    assert!(
        server.requests()[0]
            .target
            .ends_with("/sub/search?q=a%26b%3Dc+%23d&format=json&time_range=day")
    );
}

#[tokio::test]
async fn brave_gets_its_key_in_a_header() {
    let hit = json!({ "title": "Tom &amp; Co", "url": "https://a.example", "description": "<strong>Late</strong>", "age": "2 days ago" });
    let server = answering(200, json!({ "web": { "results": [hit] } })).await;
    let engine = Brave::new(server.url(), Token::new("4417")).unwrap();
    let text = search(engine, json!({ "query": "ferry", "freshness": "week" })).await.unwrap();
    assert!(text.contains("Tom & Co (2 days ago)\nhttps://a.example\nLate\n"), "{text}");
    let request = server.requests().remove(0);
    assert!(
        request
            .target
            .ends_with("/res/v1/web/search?q=ferry&count=5&freshness=pw&text_decorations=false")
    );
    assert_eq!(request.header("x-subscription-token"), Some("4417"));
}

#[tokio::test]
async fn a_failed_search_says_why_and_is_no_empty_one() {
    let broken = json!({ "results": [], "unresponsive_engines": [["bing", "timeout"]] });
    for (status, body, query, expected) in [
        (200, json!({ "results": [] }), "a", "No results."),
        (200, broken, "a", "engines have failed: bing: timeout"),
        (403, json!({}), "a", "add json to search.formats"),
        (200, json!("a page"), "a", "of no use"),
        (200, json!({}), " ", "give a query"),
    ] {
        let server = answering(status, body).await;
        let result = search(Searxng::new(server.url()).unwrap(), json!({ "query": query })).await;
        assert_eq!(result.is_ok(), expected == "No results.", "{result:?}");
        assert!(result.unwrap_or_else(|why| why).contains(expected), "{expected}");
    }
}
