"""Call functions, and allocate next to nothing."""


def fibonacci(number: int) -> int:
    return number if number < 2 else fibonacci(number - 1) + fibonacci(number - 2)


print(fibonacci(35))
