"""vev: is this vision-language checkpoint better than the last, and can you believe the number?"""

__version__ = "0.1.0"
