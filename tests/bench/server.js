// node server.js PORT: answers /orders/ID with an order of a dozen items, as JSON.
const http = require("http");

function order(id) {
  const items = Array.from({length: 12}, (_, n) => ({
    sku: `SKU-${(id * 31 + n) % 9973}`,
    quantity: 1 + (id + n) % 4,
    cents: 199 + (id * n) % 5000,
  }));
  const cents = items.reduce((sum, item) => sum + item.quantity * item.cents, 0);
  return {id, customer: {name: `Customer ${id % 1000}`, tags: ["retail", "web"]}, items, cents};
}

const server = http.createServer((request, response) => {
  const id = Number(new URL(request.url, "http://localhost").pathname.split("/")[2]);
  response.setHeader("Content-Type", "application/json");
  response.end(JSON.stringify(order(id)));
});
// The client"s connections are idle while the other servers take their turns.
server.keepAliveTimeout = 0;
server.listen(Number(process.argv[2]), "127.0.0.1");
