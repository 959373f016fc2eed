// A request's address. #request=ID takes a reply's id or a trace id. Clients may choose
// either, and numbers begin again when the server does, so a link that could come to mean
// another request adds &number=N&trace=ID.

// ownID matches an id that the server made up.
const ownID = /^(chatcmpl-|cmpl-|resp_|msg_)[0-9a-f]{16}$/;

const nameOf = (request) => request.id || request.trace_id;

// addressOf is short only if others shows that no other choice has the request's id.
function addressOf(request, others) {
  const address = `#request=${encodeURIComponent(nameOf(request))}`;
  const alone = ownID.test(request.id) && request.choice === 0 && others?.filter((other) => other.id === request.id).length === 1;
  return alone ? address : `${address}&number=${request.number}&trace=${request.trace_id}`;
}

const requestLink = (request, others) => element("a", { className: "id", href: addressOf(request, others) }, nameOf(request));

// readAddress returns the request that the address names, or null. It may lack its number and trace_id.
function readAddress() {
  const match = /^#request=(.+?)(?:&number=(\d+)&trace=([0-9a-f]+))?$/.exec(location.hash);
  if (!match) return null;
  const [, name, number, trace] = match;
  return { id: decoded(name), number: number && Number(number), trace_id: trace };
}

function decoded(text) {
  try {
    return decodeURIComponent(text);
  } catch {
    return text; // It was typed with a bare percent sign.
  }
}
