// Fetches the page that the browser is opening, this time with the secret (see credentials.rs), and writes it in place.
//
// The request is synchronous, and this file is no module, so that the page becomes part of the load that is under way.
// The browser then shows the previous page meanwhile, and restores the scroll position after Back, as for any other.

/** @returns {string} The page, as the daemon has rendered it. */
function fetchPage() {
  const request = new XMLHttpRequest();
  request.open("GET", location.href, false);
  request.setRequestHeader("accept", "text/html");
  // The same names as in secret.js.
  request.setRequestHeader("x-towline-secret", localStorage.getItem("towline-secret") ?? "none");
  request.send();
  // Anything else, such as a run's output, must not be read as markup.
  if (!request.getResponseHeader("content-type")?.startsWith("text/html")) throw new Error("This address is no page.");
  return request.responseText;
}

try {
  document.write(fetchPage());
} catch (error) {
  document.write('<title>Towline</title><meta name="viewport" content="width=device-width"><body>');
  document.body.append(`The page could not be loaded. ${error instanceof Error ? error.message : error}`);
}
