// Hot in `hotLoop`, under `middle` and `outermost`.
function hotLoop(count) {
    let sum = 0;
    for (let i = 0; i < count; i++)
        sum = (sum * 31 + i) % 1000003;
    return sum;
}

function middle() {
    return hotLoop(1e6) + 1;
}

function outermost() {
    globalThis.result = middle();
    setImmediate(outermost);
}

outermost();
console.log("ready");
