// hashes.js PORT: answers each request with a key derived on libuv's thread pool.
const crypto = require("crypto");
const http = require("http");

http.createServer((request, response) => {
    crypto.pbkdf2(request.url, "salt", 1000, 32, "sha256", (error, key) => {
        response.end(key.toString("hex"));
    });
}).listen(Number(process.argv[2]), "127.0.0.1");
