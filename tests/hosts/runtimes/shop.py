"""A Flask application with one slow view."""
from flask import Flask, jsonify, render_template_string

app = Flask(__name__)
PRICES = list(range(3000))


@app.route("/")
def front_page():
    return render_template_string("{% for price in prices %}{{ price }} {% endfor %}",
                                  prices=PRICES[:20])


@app.route("/report")
def slow_report():
    total = 0
    for _ in range(15):
        for price in PRICES:
            total += price * price % 7
    return jsonify(total=total)
