//! Gives each server's refusals one of a few codes, and a message with the cause and the remedy.

use std::time::SystemTime;

use serde_json::{Value, json};
use tenon_sdk::Error;
use tenon_sdk::http::Field;

use crate::Route;

pub const OVERFLOW: &str = "CONTEXT_WINDOW_EXCEEDED";
const LONGEST_QUOTE: usize = 600;

// Each phrase is in lower case, with spaces for underscores, and `..` for anything.
const SPENT: &[&str] = &[
    "insufficient..quota",
    "insufficient..balance",
    "insufficient..credit",
    "exceeded your current quota",
    "quota..exhausted",
    "exhausted..quota",
    "credits..exhausted",
    "balance..exhausted",
    "quota exceeded",
    "balance is too low",
    "out of credits",
    "more credits",
    "usage limit",
    "spending limit",
    "billing hard limit",
];
/// Some servers call a limit for each minute a quota.
const BRIEF: &[&str] = &["perminute", "per minute", "per-minute"];
const TOO_LONG: &[&str] = &[
    "context length",
    "context window",
    "context size",
    "context limit",
    "prompt is too long",
    "prompt too long",
    "input..too long",
    "maximum prompt length",
    "maximum model length",
    "token count..exceeds",
    "exceeded model token limit",
    "reduce the length of the messages",
    "range of input length",
    "request too large",
    "too many tokens",
    "tokens + `max new tokens`",
];
const ABOUT_REPLAY: &[&str] =
    &["signature", "thinking", "encrypted", "reasoning content", "reasoning details", "'reasoning'", "item with id"];

/// What a refusal mentions, and the setting that avoids it.
const QUIRKS: [(&str, &str); 5] = [
    ("use 'max completion tokens'", "compat: { maxTokensField: max_completion_tokens }"),
    ("stream options", "body: { stream_options: null }"),
    ("must alternate", "compat: { alternateRoles: true }"),
    ("after role 'tool'", "compat: { alternateRoles: true }"),
    ("length of 9", "compat: { shortCallIds: true }"),
];

/// A response whose status is not 2xx.
pub fn refusal(route: &Route, status: u16, headers: &[Field], body: &str) -> Error {
    let header = |name: &str| headers.iter().find(|field| field.name == name).map(|field| field.value.trim());
    let parsed = serde_json::from_str(body).unwrap_or(Value::Null);
    let code = classify(status, body);
    let remedy = match (code.as_str(), status, &route.api_key_env) {
        ("AUTH", _, Some(key)) => {
            format!("; check the key in {key}, or store another with `tenon auth set {}`", route.id)
        }
        ("AUTH", _, None) => "; the route sends no key, so name one under apiKeyEnv in settings.yaml".into(),
        ("QUOTA", ..) => "; add credit to the account, or choose another model with --model".into(),
        (_, 300..400, _) => "; tenon follows no redirect, so give the new address as the route's baseURL".into(),
        (_, 404 | 405, _) => format!("; check the model's name and the base URL, {}", route.base()),
        (_, 400 | 422 | 500, _) => {
            let setting = QUIRKS.iter().find(|(phrase, _)| wording(body)(&[phrase]));
            setting
                .map(|(_, line)| format!("; try `{line}` under providers.{} in settings.yaml", route.id))
                .unwrap_or_default()
        }
        _ => String::new(),
    };
    let said = quote(message(&parsed).unwrap_or(body));
    let said = if said.is_empty() { said } else { format!(": {said}") };
    let request_id = ["x-request-id", "request-id", "x-deepseek-request-id"].into_iter().find_map(header);
    let wait = retry_after_ms(header("retry-after-ms"), header("retry-after"));
    let wait_words = wait.map(|ms| format!("; it asks to wait {}", duration(ms))).unwrap_or_default();
    let mut details = json!({});
    crate::merge(&mut details, &json!({ "status": status, "providerRetryAfterMs": wait, "requestId": request_id }));
    Error::failed(&code, format!("{} answered {status}{said}{wait_words}{remedy}", route.id)).with_details(details)
}

/// An error that came after status 200.
pub fn in_stream(error: &Value) -> Error {
    let whole = error.to_string();
    let given = ["code", "status", "status_code"].iter().find_map(|key| {
        let status = error[key].as_u64().or_else(|| error[key].as_str()?.parse().ok())?;
        (400..600).contains(&status).then_some(status as u16)
    });
    let status = given.unwrap_or_else(|| match wording(&whole) {
        says if says(&["authentication", "permission", "invalid api key"]) => 401,
        says if says(&["rate limit", "too many requests"]) => 429,
        says if says(&["invalid", "not found", "policy", "filter", "moderation"]) => 400,
        _ => 500,
    });
    let said = quote(message(error).unwrap_or(&whole));
    Error::failed(&classify(status, &whole), format!("the server failed while it replied: {said}"))
}

/// Whether the server blames replay data, and whether it blames an image.
pub fn blames(error: &Error) -> (bool, bool) {
    let is_about_content = matches!(error.code.as_str(), "INVALID_REQUEST" | "HTTP_404" | "HTTP_422");
    let says = wording(&error.message);
    (is_about_content && says(ABOUT_REPLAY), is_about_content && says(&["image"]))
}

fn classify(status: u16, body: &str) -> String {
    let says = wording(body);
    let code = match status {
        401 | 403 => "AUTH",
        402 => "QUOTA",
        _ if says(SPENT) && !says(BRIEF) => "QUOTA",
        429 => "RATE_LIMIT",
        413 => OVERFLOW,
        400 | 422 | 500 if says(TOO_LONG) => OVERFLOW,
        400 => "INVALID_REQUEST",
        408 => "TIMEOUT",
        500.. => "SERVER",
        _ => return format!("HTTP_{status}"),
    };
    code.into()
}

/// A test for whether the text has one of some phrases.
fn wording(text: &str) -> impl Fn(&[&str]) -> bool + use<> {
    const NEAR: usize = 40;
    let text = text.to_ascii_lowercase().replace('_', " ");
    let has = move |phrase: &&str| match phrase.split_once("..") {
        None => text.contains(phrase),
        Some((first, second)) => text
            .match_indices(first)
            .any(|(at, _)| text[at..text.floor_char_boundary(at + first.len() + NEAR + second.len())].contains(second)),
    };
    move |phrases| phrases.iter().any(&has)
}

/// The most specific words in an error body. A gateway puts those of the server behind it under `metadata.raw`.
fn message(body: &Value) -> Option<&str> {
    let nested = || {
        let places =
            [&body["error"], &body["metadata"]["raw"], &body["message"], &body["detail"], &body["msg"], &body[0]];
        places.into_iter().filter(|place| !place.is_null()).find_map(message)
    };
    body.as_str().filter(|text| !text.is_empty()).or_else(nested)
}

/// One short line of a server's text. A word with stars in it is part of a key.
pub fn quote(text: &str) -> String {
    let title = text.split_once("<title>").and_then(|(_, rest)| rest.split_once("</title>")).map(|(title, _)| title);
    let words = title.unwrap_or(text).split(|character: char| character.is_whitespace() || character.is_control());
    let words = words.filter(|word| !word.is_empty()).map(|word| if word.contains("***") { "[secret]" } else { word });
    let mut line = words.take(LONGEST_QUOTE).collect::<Vec<_>>().join(" ");
    if line.len() > LONGEST_QUOTE {
        line.replace_range(line.floor_char_boundary(LONGEST_QUOTE).., "…");
    }
    line.trim_end_matches('.').into()
}

fn retry_after_ms(milliseconds: Option<&str>, seconds_or_date: Option<&str>) -> Option<u64> {
    let number = |text: &str| text.parse::<f64>().ok();
    let until = |text: &str| httpdate::parse_http_date(text).ok()?.duration_since(SystemTime::now()).ok();
    let seconds = || number(seconds_or_date?).or_else(|| Some(until(seconds_or_date?)?.as_secs_f64()));
    milliseconds
        .and_then(number)
        .or_else(|| Some(seconds()? * 1000.0))
        .filter(|ms| *ms > 0.0)
        .map(|ms| ms.ceil() as u64)
}

pub fn duration(milliseconds: u64) -> String {
    match milliseconds {
        ..1_000 => format!("{milliseconds} ms"),
        1_000..120_000 => format!("{} s", milliseconds / 1_000),
        120_000..7_200_000 => format!("{} minutes", milliseconds / 60_000),
        _ => format!("{} hours", milliseconds / 3_600_000),
    }
}
