"""Win32 and COM calls that the standard library lacks. On other platforms only `APP_ID` is defined."""

import sys

APP_ID = "regionlens.regionlens"  # The taskbar groups a window with the shortcut that has its id.

if sys.platform == "win32":
    import ctypes
    import uuid
    from contextlib import ExitStack
    from ctypes import c_int, c_int64, c_void_p, c_wchar_p, wintypes
    from pathlib import Path
    from typing import Any

    _SHELL_LINK = "00021401-0000-0000-c000-000000000046"
    _I_SHELL_LINK = "000214f9-0000-0000-c000-000000000046"
    _I_PERSIST_FILE = "0000010b-0000-0000-c000-000000000046"
    _I_PROPERTY_STORE = "886d8eeb-8cf2-4446-8d02-cdba1dbdcf99"
    _APP_ID_KEY = uuid.UUID("9f4c2855-9f79-4b39-a8d0-e1d42de1d5f3").bytes_le + (5).to_bytes(4, "little")
    _CLSCTX_INPROC_SERVER, _VT_LPWSTR, _MB_ICONERROR = 1, 31, 0x10
    # Indices in the COM interfaces' vtables.
    _QUERY_INTERFACE, _RELEASE = 0, 2
    _SET_DESCRIPTION, _SET_ICON, _SET_PATH = 7, 17, 20
    _SAVE, _SET_VALUE, _COMMIT = 6, 6, 7

    def set_app_user_model_id() -> None:
        """Set the process's AppUserModelID. Without it, the taskbar shows Python's icon."""
        ctypes.WinDLL("shell32").SetCurrentProcessExplicitAppUserModelID(APP_ID)

    def show_error(text: str) -> None:
        ctypes.WinDLL("user32").MessageBoxW(None, text, "regionlens", _MB_ICONERROR)

    def write_shortcut(link: Path, program: Path, icon: Path, description: str) -> None:
        """Write a .lnk file that starts `program` and carries `APP_ID`. Raises `OSError`."""
        with ExitStack() as stack:
            ole, shell_link = ctypes.OleDLL("ole32"), c_void_p()
            ole.CoInitialize(None)
            stack.callback(ctypes.WinDLL("ole32").CoUninitialize)
            class_id, interface_id = uuid.UUID(_SHELL_LINK).bytes_le, uuid.UUID(_I_SHELL_LINK).bytes_le
            ole.CoCreateInstance(
                class_id, None, _CLSCTX_INPROC_SERVER, interface_id, ctypes.byref(shell_link)
            )
            stack.callback(_call_com_method, shell_link, _RELEASE)
            property_store, persist_file = c_void_p(), c_void_p()
            for name, pointer in ((_I_PROPERTY_STORE, property_store), (_I_PERSIST_FILE, persist_file)):
                _call_com_method(
                    shell_link,
                    _QUERY_INTERFACE,
                    ctypes.c_char_p(uuid.UUID(name).bytes_le),
                    ctypes.pointer(pointer),
                )
                stack.callback(_call_com_method, pointer, _RELEASE)
            _call_com_method(shell_link, _SET_PATH, c_wchar_p(str(program)))
            _call_com_method(shell_link, _SET_ICON, c_wchar_p(str(icon)), c_int(0))
            _call_com_method(shell_link, _SET_DESCRIPTION, c_wchar_p(description))
            app_id = ctypes.create_unicode_buffer(APP_ID)
            value = (c_int64 * 3)(_VT_LPWSTR, ctypes.addressof(app_id))
            _call_com_method(property_store, _SET_VALUE, ctypes.c_char_p(_APP_ID_KEY), ctypes.pointer(value))
            _call_com_method(property_store, _COMMIT)
            _call_com_method(persist_file, _SAVE, c_wchar_p(str(link)), wintypes.BOOL(True))

    def _call_com_method(this: c_void_p, method_index: int, *arguments: Any) -> None:
        vtable = ctypes.cast(this, ctypes.POINTER(ctypes.POINTER(c_void_p))).contents
        ctypes.WINFUNCTYPE(ctypes.HRESULT, c_void_p, *map(type, arguments))(vtable[method_index])(
            this, *arguments
        )
