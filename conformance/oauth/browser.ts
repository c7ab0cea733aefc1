import assert from "node:assert/strict";

/** Stands for a person at a browser, who fills in the provider's forms. Gives the URL that leads back to the client. */
export async function signIn(issuer: string, start: string): Promise<string> {
  const cookies = new Map<string, string>();
  let url = new URL(start);
  let form: URLSearchParams | undefined;
  for (let step = 0; step < 20; step++) {
    if (url.origin !== issuer) return url.href;
    const headers = { cookie: [...cookies.values()].join("; ") };
    const response = await fetch(url, { method: form ? "POST" : "GET", body: form, headers, redirect: "manual" });
    for (const cookie of response.headers.getSetCookie()) cookies.set(cookie.split("=")[0], cookie.split(";")[0]);
    const page = await response.text();
    const location = response.headers.get("location");
    if (location) {
      url = new URL(location, url);
      form = undefined;
    } else {
      const prompt = /name="prompt" value="(\w+)"/.exec(page)?.[1];
      assert(prompt, page);
      form = new URLSearchParams({ prompt, login: "alice", password: "any" });
    }
  }
  throw new Error("the sign-in does not end");
}
