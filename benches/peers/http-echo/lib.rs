//! For `wasmtime serve`: answers with the request's body, unparsed.

// As in Writ's `echo`, so that the hosts are compared and not their guests.
#[path = "../../../guest-skills/helpers/rust/heap.rs"]
mod heap;

use wasip2::http::types::{Fields, IncomingRequest, OutgoingBody, OutgoingResponse, ResponseOutparam};

struct Echo;

wasip2::http::proxy::export!(Echo);

impl wasip2::exports::http::incoming_handler::Guest for Echo {
    fn handle(request: IncomingRequest, reply: ResponseOutparam) {
        let (body, mut bytes) = (request.consume().expect("a body"), Vec::new());
        let input = body.stream().expect("a stream");
        while let Ok(chunk) = input.blocking_read(4096) {
            bytes.extend(chunk);
        }
        let response = OutgoingResponse::new(Fields::new());
        let body = response.body().expect("a body");
        ResponseOutparam::set(reply, Ok(response));
        body.write().expect("a stream").blocking_write_and_flush(&bytes).expect("a short body");
        OutgoingBody::finish(body, None).expect("the end");
    }
}
