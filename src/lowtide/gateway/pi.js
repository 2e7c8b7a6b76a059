// The extension that `lowtide wrap pi` loads. It defines `given` in a line before this one.
export default function (pi) {
  for (const [name, baseUrl] of Object.entries(given.providers)) {
    pi.registerProvider(name, { baseUrl });
  }
  if (given.server) {
    const [command, ...args] = given.server;
    pi.registerMcpServer("lowtide", { command, args, exposure: "direct" });
  }
  pi.on("before_provider_headers", (event, context) => {
    if (context.model?.provider in given.providers) {
      event.headers[given.header] = context.sessionManager.getSessionId();
    }
  });
}
