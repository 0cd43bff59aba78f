"""An ASGI application whose endpoints each wait in a different way."""
import asyncio
import time

from fastapi import FastAPI
from fastapi.middleware.gzip import GZipMiddleware
from fastapi.responses import StreamingResponse

app = FastAPI()
app.add_middleware(GZipMiddleware)


@app.middleware("http")
async def add_header(request, call_next):
    response = await call_next(request)
    response.headers["X-Store"] = "open"
    return response


async def query_database(seconds):
    await asyncio.sleep(seconds)


@app.get("/check_health")
async def check_health():
    return "ok"


@app.get("/list_orders")
async def list_orders():
    await query_database(0.7)


@app.get("/compare_prices")
async def compare_prices():
    await asyncio.gather(*(query_database(0.1 * shop) for shop in range(1, 7)))


@app.get("/reserve_stock")
async def reserve_stock():
    async with asyncio.TaskGroup() as group:
        for _ in range(5):
            group.create_task(query_database(0.5))


async def export_rows():
    for _ in range(4):
        await query_database(0.2)
        yield "row\n"


@app.get("/export_rows")
async def start_export():
    return StreamingResponse(export_rows())


@app.get("/render_invoice")
def render_invoice():
    time.sleep(0.6)


@app.get("/charge_card")
async def charge_card():
    await asyncio.Event().wait()
