"""Start the web app on this machine."""

import argparse


def run(arguments: argparse.Namespace) -> None:
    from ..demo import launch  # Only this command needs Gradio.

    models = arguments.model, arguments.reply_model, arguments.reverse_model
    launch(*models, host=arguments.host, port=arguments.port, share=arguments.share)
