// Requests to the server.

/** Send a GET request, or a POST request if there is a `body`. Throws the server's message on failure. */
export async function sendRequest(path, body) {
  const isForm = body instanceof FormData;
  const post = {
    method: "POST",
    body: isForm ? body : JSON.stringify(body),
    headers: isForm ? {} : { "Content-Type": "application/json" },
  };
  const response = await fetch(`api/${path}`, body === undefined ? {} : post).catch(() => {
    throw new Error("radarshot is not running. Your labels are saved: run the same command again.");
  });
  if (response.ok) return response;
  const { error } = await response.json().catch(() => ({ error: "Internal error. The terminal shows the traceback." }));
  throw new Error(error);
}

export const fetchJson = async (path, body) => (await sendRequest(path, body)).json();
