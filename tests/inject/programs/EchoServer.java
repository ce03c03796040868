import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;

/** Answers each line in capitals, on a thread for each client. The argument is its port. */
public class EchoServer {
    static void serve(Socket client) {
        try (client) {
            var lines = new BufferedReader(new InputStreamReader(client.getInputStream()));
            for (String line; (line = lines.readLine()) != null;)
                client.getOutputStream().write((line.toUpperCase() + "\n").getBytes());
        } catch (IOException error) {
            error.printStackTrace();
        }
    }

    public static void main(String[] arguments) throws IOException {
        var listener =
            new ServerSocket(Integer.parseInt(arguments[0]), 8, InetAddress.getLoopbackAddress());
        while (true) {
            Socket client = listener.accept();
            new Thread(() -> serve(client)).start();
        }
    }
}
