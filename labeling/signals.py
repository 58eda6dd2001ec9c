from django.dispatch import Signal

# Sent in the erasing transaction with `project` and the prompts' last `turns`, for apps that keep copies of them.
erasing = Signal()
