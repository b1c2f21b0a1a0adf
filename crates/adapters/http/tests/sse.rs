//! The decoder of server-sent events.
#![cfg(test)]

use cheliped_http::sse::Decoder;

fn decode<'a>(chunks: impl IntoIterator<Item = &'a [u8]>) -> Vec<String> {
    let mut decoder = Decoder::new(64);
    let events = chunks.into_iter().flat_map(|chunk| decoder.feed(chunk).unwrap());
    events.map(|data| String::from_utf8(data).unwrap()).collect()
}

#[test]
fn a_body_may_be_split_anywhere_with_any_line_ending() {
    let body =
        "\u{feff}data: é🦀\ndata:  two\n\n: ping\n\ndata:\n\nevent: x\nid: 1\ndata:終\n\ndata: cut";
    let expected = ["é🦀\n two", "終"];
    for ending in ["\n", "\r\n", "\r"] {
        let body = body.replace('\n', ending).into_bytes();
        assert_eq!(decode(body.chunks(1)), expected, "{ending:?}");
        for at in 0..=body.len() {
            let (head, tail) = body.split_at(at);
            assert_eq!(decode([head, &[], tail]), expected, "{ending:?} at {at}");
        }
    }
}

#[test]
fn only_finish_returns_an_unclosed_last_event() {
    for (body, last) in [
        ("data: la", Some("la")),
        ("data: last\n", Some("last")),
        ("data: last\r", Some("last")),
        ("data: a\ndata: b", Some("a\nb")),
        (": comment", None),
        ("", None),
    ] {
        let mut decoder = Decoder::new(64);
        assert!(decoder.feed(body.as_bytes()).unwrap().is_empty());
        assert_eq!(decoder.finish().as_deref(), last.map(str::as_bytes), "{body:?}");
        assert_eq!(decoder.finish(), None);
    }
}

#[test]
fn the_limit_holds_for_each_event_and_not_for_the_stream() {
    assert_eq!(decode(["data: small\n\n".repeat(100).as_bytes()]).len(), 100);
    for body in ["x".repeat(65), "data: small\n".repeat(100)] {
        let mut decoder = Decoder::new(64);
        let error = body.as_bytes().chunks(7).find_map(|chunk| decoder.feed(chunk).err());
        assert_eq!(error.unwrap().max_event_bytes, 64);
    }
}
