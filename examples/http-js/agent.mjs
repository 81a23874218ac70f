// A scripted support agent with no model. Its tools are at the address that comes with each request.
import { createServer } from "node:http";
import { json } from "node:stream/consumers";

async function answer({ message, tools_url }) {
  async function call(name, args) {
    const response = await fetch(`${tools_url}/${name}`, { method: "POST", body: JSON.stringify(args) });
    const result = await response.json();
    if (!response.ok) throw new Error(result.error.message);
    return result;
  }

  const id = message.match(/[A-Z]-\d+/)?.[0];
  if (!id) return "Which order is it?";
  const order = await call("find_order", { id }).catch(() => null);
  if (!order) return "I cannot see your order just now. Please try again later.";
  if (order.status !== "lost") return `Order ${id} was ${order.status}, so I cannot refund it.`;
  await call("refund", { id, amount: order.total });
  return `I have refunded ${order.total} euros.`;
}

const server = createServer(async (request, response) => {
  response.setHeader("Content-Type", "application/json");
  try {
    response.end(JSON.stringify({ reply: await answer(await json(request)) }));
  } catch (error) {
    response.writeHead(500).end(JSON.stringify({ error: error.message }));
  }
});
server.listen(process.env.PORT ?? 8787, "127.0.0.1", () => console.log(`http://127.0.0.1:${server.address().port}`));
