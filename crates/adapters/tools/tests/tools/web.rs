use std::io::Read;
use std::sync::Arc;

use cheliped_plugin::DynTool;
use cheliped_testkit::{HttpReply, HttpStub};
use cheliped_tools::WebFetch;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpListener;

/// Answers every request with `head` and `body`. `/stall` never ends its body.
async fn serve(head: &str, body: impl AsRef<[u8]>) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let head = format!("HTTP/1.1 {head}\r\nconnection: close\r\n\r\n");
    let reply = [head.as_bytes(), body.as_ref()].concat();
    tokio::spawn(async move {
        while let Ok((socket, _)) = listener.accept().await {
            let mut socket = BufReader::new(socket);
            let mut request = String::new();
            while socket.read_line(&mut request).await.unwrap() > 2 {}
            socket.write_all(&reply).await.unwrap();
            if request.starts_with("GET /stall") {
                std::future::pending::<()>().await;
            }
        }
    });
    url
}

async fn page(content_type: &str, body: impl AsRef<[u8]>) -> String {
    serve(&format!("200 OK\r\ncontent-type: {content_type}"), body).await
}

async fn redirect(to: &str) -> String {
    serve(&format!("302 Found\r\nlocation: {to}"), "").await
}

async fn fetch_under(config: Value, args: Value) -> Result<String, String> {
    let tool = WebFetch::new(serde_json::from_value(config).unwrap());
    let result = tool.call_json(&args.to_string(), &crate::context()).await;
    result.map(|output| output.text).map_err(|error| error.message)
}

/// The text inside the fence, and what follows it.
async fn fetch(args: Value) -> Result<(String, String), String> {
    let policy = json!({ "allowedHostnames": ["127.0.0.1"] });
    let text =
        fetch_under(json!({ "ssrfPolicy": policy, "maxResponseBytes": 32_000 }), args).await?;
    assert!(text.starts_with("Untrusted"));
    let fence = text.lines().nth(1).unwrap().replace('<', "\n</");
    let (inside, after) = text.split_once("\n\n").unwrap().1.split_once(&fence).unwrap();
    Ok((inside.into(), after.trim().into()))
}

#[tokio::test]
async fn a_page_becomes_markdown_or_text() {
    let html = r#"<!doctype html><title>Tides</title><style>p{}</style><script>if (a<b) "<p>"</script>
        <nav><nav>Menu</nav>More</nav><svg/><h1>High &amp;
          <b>low</b></h1><p>See <a href="/t?a=1"> the table</a>, <code>x</code>.<a href="/e"></a>
        <ul><li><p>One<li><img alt="Two"></ul><table><tr><th>A<th>B<tr><td>1<td>2</table><pre>a
  b</pre><!-- note -->"#;
    let url = page("text/html", html).await;
    let (markdown, _) = fetch(json!({ "url": redirect(&url).await })).await.unwrap();
    let rest = "\n\n- One\n- Two\n\nA | B\n1 | 2\n\n";
    assert_eq!(
        markdown,
        format!(
            "Tides\n\n# High & low\n\nSee [the table]({url}/t?a=1), `x`.{rest}```\na\n  b\n```"
        )
    );
    let (text, _) = fetch(json!({ "url": url, "extractMode": "text" })).await.unwrap();
    assert_eq!(text, format!("Tides\n\nHigh & low\n\nSee the table, x.{rest}a\n  b"));
}

#[tokio::test]
async fn the_charset_comes_from_the_mark_the_header_or_the_page() {
    for (content_type, body, text) in [
        ("text/plain; charset=utf-8", &b"\xff\xfe\xe9\0"[..], "é"),
        ("text/html; Charset=\"ISO-8859-1\"", b"<meta charset=utf-8>caf\xe9", "café"),
        ("text/html", b"<meta charset='shift_jis'>\x93\xfa\x96\x7b", "日本"),
        ("application/json", "[\"<b>蟹\"]".as_bytes(), "[\"<b>蟹\"]"),
    ] {
        assert_eq!(fetch(json!({ "url": page(content_type, body).await })).await.unwrap().0, text);
    }
}

#[tokio::test]
async fn cuts_fall_between_characters_and_are_marked() {
    let url = page("text/plain", "é蟹🦀x").await;
    for (offset, text, note) in
        [(1, "蟹🦀", "[More follows. Go on with offset=3.]"), (3, "x", ""), (9, "", "")]
    {
        let part = fetch(json!({ "url": url, "offset": offset, "maxChars": 2 })).await;
        assert_eq!(part, Ok((text.into(), note.into())));
    }
    for shift in 0..4 {
        let url = page("text/plain", "a".repeat(shift) + &"🦀".repeat(8010)).await;
        let (text, note) = fetch(json!({ "url": url + "/stall" })).await.unwrap();
        assert!(text.ends_with('🦀') && text.len() <= 32_000 && note.contains("size limit"));
    }
    let url = page("text/plain", "a".repeat(30_000)).await;
    assert_eq!(fetch(json!({ "url": url, "maxChars": 99_999 })).await.unwrap().0.len(), 20_000);
}

#[tokio::test]
async fn failures_name_their_cause() {
    let by_name = page("text/plain", "").await.replace("127.0.0.1", "localhost");
    for (url, cause) in [
        (serve("404 Not Found", "").await, "404"),
        (page("image/png", b"\x89PNG\0").await, "not text"),
        (redirect("/again").await, "too many redirects"),
        (redirect("data:,a").await, "only http"),
        (redirect(&by_name).await, "not on the public internet"),
        ("no url".into(), "invalid URL"),
    ] {
        let error = fetch(json!({ "url": url })).await.unwrap_err();
        assert!(error.contains(cause), "{error}");
    }
}

#[tokio::test]
async fn loopback_takes_a_setting_and_a_stalled_body_times_out() {
    let url = page("text/plain", "a").await;
    let error = fetch_under(json!({}), json!({ "url": url })).await.unwrap_err();
    assert_eq!(error, "the host is not on the public internet");

    let config =
        json!({ "ssrfPolicy": { "allowedHostnames": ["127.0.0.1"] }, "timeoutSeconds": 1 });
    let error = fetch_under(config, json!({ "url": url + "/stall" })).await.unwrap_err();
    assert_eq!(error, "the fetch took more than 1 s");
}

#[tokio::test]
async fn the_gateways_settings_narrow_a_workers_and_never_widen_them() {
    let url = page("text/plain", "x".repeat(40_000) + "end").await;
    let moved = redirect(&url).await;
    let open = json!({ "ssrfPolicy": { "allowedHostnames": ["127.0.0.1"] } });
    let blocked = json!({ "ssrfPolicy": { "blockedHostnames": ["127.0.0.1"] } });
    let plain = json!({ "url": url });
    let far = json!({ "url": url, "offset": 31_000, "maxChars": 10_000 });
    let stalled = json!({ "url": page("text/plain", "").await + "/stall" });
    for (own, gateway, args, expected) in [
        (&open, json!({}), &far, "xend"),
        (&open, json!({ "enabled": false }), &plain, "turns web_fetch off"),
        (&open, json!({ "enabled": "no" }), &plain, "cannot be read"),
        (&open, blocked, &plain, "the host is blocked"),
        (&open, json!({ "maxRedirects": 0 }), &json!({ "url": moved }), "too many redirects"),
        (&open, json!({ "maxChars": 7 }), &plain, "offset=7."),
        (&open, json!({ "maxCharsCap": 7 }), &far, "offset=31007."),
        (&open, json!({ "maxResponseBytes": 32_000 }), &far, "cut at its size limit"),
        (&open, json!({ "timeoutSeconds": 1 }), &stalled, "more than 1 s"),
        (&open, json!({ "maxChars": 30_000, "maxCharsCap": 30_000 }), &plain, "offset=20000."),
        (&json!({}), open.clone(), &plain, "not on the public internet"),
    ] {
        let tool = WebFetch::new(serde_json::from_value(own.clone()).unwrap());
        let mut context = crate::context();
        context.plugin_limits = Arc::new([(WebFetch::NAME.into(), gateway.clone())].into());
        let result = tool.call_json(&args.to_string(), &context).await;
        let text = result.map_or_else(|error| error.message, |output| output.text);
        assert!(text.contains(expected), "{gateway}");
    }
}

#[tokio::test]
async fn a_compressed_body_is_read_up_to_the_limit() {
    let pack = |coding: &str, plain: &[u8]| {
        let (level, mut packed) = (flate2::Compression::fast(), Vec::new());
        match coding {
            "gzip" => flate2::read::GzEncoder::new(plain, level).read_to_end(&mut packed),
            _ => flate2::read::ZlibEncoder::new(plain, level).read_to_end(&mut packed),
        }
        .unwrap();
        packed
    };
    let fetch_packed = async |coding: &str, body: &[u8]| {
        let url = serve(&format!("200 OK\r\ncontent-encoding: {coding}"), body).await;
        fetch(json!({ "url": url, "offset": if body.len() > 99 { 31_998 } else { 0 } })).await
    };
    for (coding, body) in [
        ("gzip", pack("gzip", b"noon")),
        ("deflate", pack("deflate", b"noon")),
        ("br", b"\x8b\x01\x80noon\x03".into()),
        ("zstd", b"\x28\xb5\x2f\xfd\x20\x04\x21\0\0noon".into()),
    ] {
        assert_eq!(fetch_packed(coding, &body).await.unwrap().0, "noon", "{coding}");
    }
    let (end, note) = fetch_packed("gzip", &pack("gzip", &vec![b'a'; 1 << 20])).await.unwrap();
    assert!(end == "aa" && note.contains("size limit"), "{note}");
    assert!(fetch_packed("gzip", b"plain").await.unwrap_err().contains("decompressed"));
}

#[tokio::test]
async fn any_text_may_declare_its_charset() {
    let late =
        format!("<script>{} x.charset='utf-8'</script><meta charset = latin1>", " ".repeat(5000));
    for (content_type, start) in [
        ("application/rss+xml", "<?xml version='1.0' encoding='ISO-8859-1'?>"),
        ("text/csv; Charset=\"windows-1252\"", ""),
        ("text/css", "@charset \"latin1\";"),
        ("text/html", &late),
    ] {
        let url = page(content_type, [start.as_bytes(), b"caf\xe9"].concat()).await;
        assert!(fetch(json!({ "url": url })).await.unwrap().0.ends_with("café"), "{content_type}");
    }
}

#[tokio::test]
async fn a_value_stays_in_its_column() {
    for (rows, expected) in [
        ("<tr><td>a<td><td>c", "a | | c"),
        ("<tr><td><td>b", "| b"),
        ("<tr><td colspan=2>a<td>c", "a | | c"),
        ("<tr><td rowspan=2>a<td>b<tr><td>b<tr><td>a", "a | b\n| b\na"),
        ("<tr><td><p>a</p><p>a</p><td><div>b<br>b</div>", "a a | b b"),
    ] {
        let url = page("text/html", format!("<table>{rows}</table>")).await;
        assert_eq!(fetch(json!({ "url": url })).await.unwrap().0, expected, "{rows}");
    }
}

#[tokio::test]
async fn an_article_is_read_behind_megabytes_of_script() {
    let url = page("text/html", format!("<script>{}</script><p>Noon.", "x;".repeat(1 << 20))).await;
    let config = json!({ "ssrfPolicy": { "allowedHostnames": ["127.0.0.1"] } });
    assert!(fetch_under(config, json!({ "url": url })).await.unwrap().contains("Noon."));
}

#[tokio::test]
async fn configured_headers_do_not_follow_a_redirect_to_another_origin() {
    let site = HttpStub::start(|_| HttpReply::json(200, "1")).await;
    let config = json!({ "ssrfPolicy": { "allowedHostnames": ["127.0.0.1"] }, "headers": { "x-key": "4417" } });
    for url in [site.url().to_string(), redirect(site.url()).await] {
        fetch_under(config.clone(), json!({ "url": url })).await.unwrap();
    }
    let keys =
        Vec::from_iter(site.requests().iter().map(|it| it.header("x-key").map(String::from)));
    assert_eq!(keys, [Some("4417".into()), None]);
}
